"""English sentences from Debian's dictionaries and manuals."""

import functools
import gzip
import random
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

# Each package, and its files of plain text.
DOCUMENTS = {
    "dict-gcide": "*.dict.dz",
    "dict-foldoc": "*.dict.dz",
    "dict-jargon": "*.dict.dz",
    "dict-devil": "*.dict.dz",
    "linux-doc-6.1": "*.rst.txt",
    "python3.11-doc": "*.rst.txt",
    "perl-doc": "*.pod",
    "vim-runtime": "doc/*.txt",
    "fortunes": "games/fortunes/*[a-su-z]",
    "postgresql-doc-15": "*.html",
    "python-scipy-doc": "*.html",
    "debian-handbook": "en-US/*.html",
    "libreoffice-help-en-us": "*.html",
    "libboost1.74-doc": "*.html",
    "openjdk-17-doc": "*.html",
    "erlang-doc": "*.html",
    "qtbase5-doc-html": "*.html",
    "racket-doc": "*.html",
    "gap-doc": "*.txt",
    "gimp-help-en": "*.html",
    "python-django-doc": "*.html",
    "python-sklearn-doc": "*.html",
    "python-astropy-doc": "*.html",
    "libglib2.0-doc": "*.html",
    "libgtk-3-doc": "*.html",
    "llvm-14-doc": "*.rst.txt",
    "octave-doc": "*.html",
    "maxima-doc": "*.html",
    "ghc-doc": "*.html",
}
PLAIN = re.compile(r"[A-Za-z][A-Za-z0-9 ,;:'\"().?!/&-]{,160}")


def unpack_debian(sources: Path, package: str) -> Path:
    """Download a Debian package and unpack it, without installing it."""
    target = sources / package
    if not target.exists():
        with tempfile.TemporaryDirectory(dir=sources) as scratch:
            subprocess.run(["apt-get", "download", package], cwd=scratch, check=True)
            subprocess.run(
                ["dpkg-deb", "-x", next(Path(scratch).glob("*.deb")), target], check=True
            )
    return target


def descriptions() -> list[str]:
    """The distinct one-line descriptions in this machine's apt lists."""
    lines = subprocess.check_output(["apt-cache", "dumpavail"], text=True).splitlines()
    return sorted({line.partition(": ")[2] for line in lines if line.startswith("Description: ")})


def wordnet(sources: Path) -> list[tuple[str, str]]:
    """The first word and the definition of each of WordNet's synonym sets."""
    folder = unpack_debian(sources, "wordnet-base") / "usr/share/wordnet"
    lines = (line for file in sorted(folder.glob("data.*")) for line in file.open())
    return [
        (line.split()[4].replace("_", " "), line.partition("| ")[2].partition('; "')[0].strip())
        for line in lines
        if not line.startswith(" ")
    ]


def definitions(sources: Path) -> list[str]:
    return sorted({definition for _, definition in wordnet(sources)})


def questions(sources: Path) -> list[str]:
    """Short questions about WordNet's words, which are unlike the sentences that answer them."""
    forms = ("What is {}?", "What does {} mean?", "How do I use {}?", "Why is {} important?")
    words = random.Random(0).sample([word for word, _ in wordnet(sources)], 1000)
    return [forms[i % len(forms)].format(word) for i, word in enumerate(words)]


def prose(file: Path) -> Iterator[str]:
    """The file's sentences of 4 to 25 words that hold no markup or code."""
    data = gzip.decompress(file.read_bytes()) if file.suffix == ".dz" else file.read_bytes()
    text = re.sub(r"</(p|div|td|li)>", "\n\n", data.decode(errors="ignore"))
    text = re.sub(r"<[^<>]*>|\[[^\[\]]*\]|\\[^\\\n]*\\|[{}`*]", "", text)
    for sentence in re.split(r"\n\s*\n|(?<=[a-z)][.?!])\s+", text):
        words = sentence.split()
        if 4 <= len(words) <= 25 and PLAIN.fullmatch(line := " ".join(words)):
            yield line


@functools.cache
def passages(sources: Path) -> list[str]:
    """All distinct sentences, definitions and descriptions, shuffled."""
    found = {*descriptions(), *definitions(sources)}
    for package, pattern in DOCUMENTS.items():
        for file in unpack_debian(sources, package).rglob(pattern):
            if file.is_file():
                found.update(prose(file))
    return random.Random(0).sample(sorted(found), len(found))
