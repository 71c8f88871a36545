"""Reading a display's HTML as a browser would."""

import re
from html.parser import HTMLParser
from urllib.parse import unquote
from xml.etree import ElementTree

# What JupyterLab leaves of an untrusted notebook's output.
TAGS = {"b", "details", "div", "img", "span", "summary", "table", "td", "tr", "u"}
ATTRIBUTES = {"alt", "class", "open", "src", "style", "title", "width"}
HOSTILE = "<script>\"'&$x$\x00\n"


def drawings(html):
    return [unquote(source) for source in re.findall(r'src="data:image/svg\+xml,([^"]*)"', html)]


class _Reader(HTMLParser):
    def __init__(self):
        super().__init__()
        self.texts = []

    def handle_starttag(self, tag, attributes):
        assert tag in TAGS
        assert {name for name, _ in attributes} <= ATTRIBUTES
        assert tag != "img" or dict(attributes)["alt"]

    def handle_data(self, data):
        self.texts.append(data)


def visible_text(display):
    """All the text of a display and of its drawings, after checking that its markup is sound."""
    html, reader = display._repr_html_(), _Reader()
    reader.feed(html)
    for drawing in drawings(html):
        root = ElementTree.fromstring(drawing)
        assert not any(element.tag.endswith("script") for element in root.iter())
        assert not re.search(r"='[^']*\b(nan|inf)\b", re.sub(r"href='[^']*'|>[^<]*", "", drawing))
        reader.texts += root.itertext()
    return "\n".join(reader.texts)
