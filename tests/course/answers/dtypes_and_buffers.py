import workbench as wb


def table(buffer, dtype=wb.uint8):
    return wb.frombuffer(buffer, dtype=dtype)[4:].view(-1, 65)


def pair(rows):
    return rows[:, 0], rows[:, 1:].view(-1, 8, 8)


def by_strides(buffer):
    flat, count = wb.frombuffer(buffer, dtype=wb.uint8), len(buffer) // 65
    return [flat[4::65], flat.as_strided((count, 8, 8), (65, 8, 1), 5)]


RIGHT = {"read": [lambda b: pair(table(b)), by_strides]}
WRONG = {
    "read": [
        (lambda b: (table(b)[:, 0].long(), pair(table(b))[1]), "the labels are a copy"),
        (lambda b: (table(b)[:, 0], pair(table(b))[1].contiguous()), "the images are a copy"),
        (lambda b: (table(b)[:, 0], table(b)[:, 1:]), "the images has shape"),
        (lambda b: (table(b)[:, 0], pair(table(b))[1].mT), "transposed"),
        (lambda b: pair(table(b, wb.int8)), "Wrong values"),
    ]
}
