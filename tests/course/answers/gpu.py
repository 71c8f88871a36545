def window(image, row, column):
    return image[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]


def thread(value, is_guarded=True):
    def blur(image, out, row, column):
        if not is_guarded or (row < image.shape[0] and column < image.shape[1]):
            out[row, column] = value(image, row, column)

    return blur


def by_offsets(image, row, column):
    places = [(row + r, column + c) for r in (-1, 0, 1) for c in (-1, 0, 1)]
    values = [image[r, c] for r, c in places if 0 <= r < len(image) and 0 <= c < image.shape[1]]
    return sum(values) / len(values)


RIGHT = {"blur": [thread(lambda *where: window(*where).mean()), thread(by_offsets)]}
WRONG = {
    "blur": [
        (thread(lambda x, r, c: x[r, max(c - 1, 0) : c + 2].mean()), "Wrong values"),
        (thread(lambda *where: window(*where).sum() / 9), "Wrong values"),
        (thread(by_offsets, is_guarded=False), "IndexError"),
    ]
}
