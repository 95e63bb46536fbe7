"""What msverify starts in a framework's interpreter: serve.py BACK_END."""

import sys

from msverify_adapter.server import serve

if __name__ == "__main__":
    serve(sys.argv[1])
