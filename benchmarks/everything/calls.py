"""The Python interface: python calls.py {read,load,predict} FILMS"""

import sys
from pathlib import Path

import jcxr

if __name__ == "__main__":
    job, films = sys.argv[1], sorted(Path(sys.argv[2]).iterdir())
    model = None if job == "read" else jcxr.load("default")
    for path in films if job != "load" else ():
        film = jcxr.read(path)
        if model:
            model.predict(film)
