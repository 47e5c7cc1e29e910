"""A report's pages, taken apart."""

import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

from rnnbench.report.archive import of_runs
from rnnbench.report.page import render

HOSTILE = (
    "=</style></title><script>alert(1)</script><img src=//example.org/x>\"'$\\x$&amp;{{7*7}}\x01"
)
_INLINE = {"a", "b", "code", "i", "small", "span", "strong"}


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.elements, self.pieces = [], []
        self.source = source
        self.feed(source)
        self.text = " ".join("".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        self.handle_endtag(tag)

    def handle_endtag(self, tag):
        self.pieces.append(" " * (tag not in _INLINE))

    def handle_data(self, data):
        self.pieces.append(data)

    def between(self, start, end):
        return self.text.partition(start)[2].partition(end)[0]

    def values(self, attribute):
        return [each[attribute] for _, each in self.elements if attribute in each]

    def charts(self):
        return [base64.b64decode(source.partition(",")[2]) for source in self.values("src")]

    def chart_texts(self):
        return [" ".join(ElementTree.fromstring(each).itertext()) for each in self.charts()]


def index_of(*runs):
    return Page(render(of_runs(runs), sizes={})["index.html"])


def table_rows(path):
    """The cells of every table of a Markdown file, without the headings."""
    tables = re.findall(r"^\|-.*\n((?:\|.*\n)+)", path.read_text(encoding="utf-8"), re.MULTILINE)
    lines = "".join(tables).replace("**", "").splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
