"""The Python side of msverify's framework runners. It needs only NumPy and the framework.

A back end is a module named NAME_back_end. Importing it imports the framework, and it has two functions:

    describe() -> dict      the fields software, device, release, chip and details
    run(case) -> list       an array for each of the case's results, or None for a fake one
"""
