"""A report's pages, taken apart."""

import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

from rnnbench.report.archive import of_runs
from rnnbench.report.page import render

HOSTILE = (
    "=</style></title><script>alert(1)</script><img src=//example.org/x>\"'$\\x$&amp;{{7*7}}\x01"
)


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.elements, self.words = [], []
        self.source = source
        self.feed(source)
        self.text = " ".join(self.words)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.words += data.split()

    def values(self, attribute):
        return [each[attribute] for _, each in self.elements if attribute in each]

    def charts(self):
        return [base64.b64decode(source.partition(",")[2]) for source in self.values("src")]

    def chart_texts(self):
        return [" ".join(ElementTree.fromstring(each).itertext()) for each in self.charts()]


def index_of(*runs):
    return Page(render(of_runs(runs))["index.html"])
