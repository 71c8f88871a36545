"""Print the OpInfo table after a run, and with `--record-coverage` write it down."""

from support.opinfo import record


def pytest_addoption(parser):
    parser.addoption(
        "--record-coverage",
        action="store_true",
        help="run all OpInfo entries, and rewrite the list of right ones and docs/coverage.md",
    )


def pytest_terminal_summary(terminalreporter, config):
    # A test's properties travel in its report, so they arrive from xdist's workers too.
    reports = [each for kind in ("passed", "failed") for each in terminalreporter.getreports(kind)]
    found = [value for each in reports for key, value in each.user_properties if key == "opinfo"]
    if not found:
        return
    results, total = {each["name"]: each["verdicts"] for each in found}, found[0]["total"]
    terminalreporter.section(f"PyTorch's OpInfo entries: {len(results)} of {total} were run")
    terminalreporter.line(record.tables(results))
    if config.getoption("record_coverage", False):
        if len(results) == total:
            record.write(results)
        else:
            terminalreporter.line("\nNothing was recorded, because some entries did not run.")
    right = len(record.read_right_entries())
    terminalreporter.line(f"\nOn record: {right} of {total} are right. FULL=1 runs them all.")
