"""Small documents made from texts, and readers that share no code with the product."""

import html
import io
import json
import plistlib
import re
import zipfile
from xml.sax.saxutils import escape

import polib
import yaml
from lxml import etree
from lxml import html as lxml_html
from markdown_it import MarkdownIt

from gemma_keras import documents
from gemma_keras.text.languages import Direction

WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
COMMONMARK = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def parse(name, content, direction=("en", "fr"), **options):
    content = content.encode() if isinstance(content, str) else content
    return documents.parse(content, name, Direction(*direction), **options)


def translate(name, content, translations, direction=("en", "fr"), **options):
    """The file with `translations`, which must have each of its sources and no other."""
    document = parse(name, content, direction, **options)
    assert sorted(document.sources) == sorted(translations)
    result = document.filled([translations[source] for source in document.sources])
    return result.decode() if isinstance(content, str) else result


def docx(body, **parts):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/media/image1.png", b"\x89PNG")
        for name, inner in {"document": f"<w:body>{body}</w:body>", **parts}.items():
            archive.writestr(f"word/{name}.xml", f'<w:{name} xmlns:w="{WORD}">{inner}</w:{name}>')
    return content.getvalue()


def part(content, name="document"):
    return etree.fromstring(zipfile.ZipFile(io.BytesIO(content)).read(f"word/{name}.xml"))


def each(frame, unit, between="\n"):
    return lambda texts: frame.replace("@", between.join(unit.format(escape(t), n=n) for n, t in enumerate(texts, 10)))


def texts_of(tag):
    return lambda content: ["".join(node.itertext()) for node in etree.fromstring(content).iter(f"{{*}}{tag}")]


def read_android(content):
    def shown(text):
        assert not re.search(r"""\A[@?]|['"]|\s\s""", re.sub(r"\\.", "x", text), re.ASCII)
        letters = {"n": "\n", "t": "\t"}
        return re.sub(r"\\u(\w{4})|\\(.)", lambda m: chr(int(m[1], 16)) if m[1] else letters.get(m[2], m[2]), text)

    return list(map(shown, texts_of("string")(content)))


def read_cues(content):
    blocks = [block.split("\n") for block in content.decode().removeprefix("WEBVTT").strip("\n").split("\n\n")]
    assert all(re.fullmatch(r"\d+", number) and "-->" in timing for number, timing, *_ in blocks)
    return [" ".join(lines[2:]) for lines in blocks]


def read_vtt(content):
    assert not any("<" in text or "-->" in text for text in read_cues(content))
    return list(map(html.unescape, read_cues(content)))


def read_html(content):
    page = lxml_html.fragment_fromstring(content.decode(), create_parent=True)
    assert {node.tag for node in page.iterdescendants()} <= {"p", "h1", "ul", "li", "table", "thead", "tr", "th", "a"}
    assert not page.xpath("//a[@href or text()]")
    return [node.get("title") or node.text for node in page.iter("p", "h1", "li", "th")]


def read_markdown(content):
    return read_html(COMMONMARK.render(content.decode()).encode())


def read_po(content):
    text = content.decode()
    # polib would also end a line at these.
    hidden = {"\u2028": "\ue000", "\x85": "\ue001"}
    entries = polib.pofile(text.translate(str.maketrans(hidden)))
    return [entry.msgstr.translate(str.maketrans({new: old for old, new in hidden.items()})) for entry in entries]


def read_docx(content):
    return ["".join(paragraph.itertext()) for paragraph in part(content).iter("{*}p")]


def markdown(texts):
    frames = ["{}\n", "# {}\n", "- {}\n", "| {} |\n|---|\n"]
    return "\n".join(frames[number % 4].format(text) for number, text in enumerate(texts))


def unescaped(text):
    """Undoes the backslashes of .properties and .strings."""
    letters = {"n": "\n", "t": "\t", "r": "\r", "f": "\f"}
    units = re.sub(r"\\[uU](\w{4})|\\(.)", lambda m: chr(int(m[1], 16)) if m[1] else letters.get(m[2], m[2]), text)
    return units.encode("utf-16", "surrogatepass").decode("utf-16")


def values_of(line, decode):
    return lambda content: [decode(re.fullmatch(line, each)[1]) for each in content.decode().split("\n")]


def read_php(content):
    inside = re.fullmatch(r"(?s)<\?php return \[(.*)\];", content.decode())[1]
    string = r"(?s)'((?:[^'\\]|\\.)*)',\n?"
    assert not re.sub(string, "", inside)
    return [re.sub(r"\\(['\\])", r"\1", text) for text in re.findall(string, inside)]


def catalogue(texts):
    strings = {
        f"k{number}": {"localizations": {"en": {"stringUnit": {"state": "translated", "value": text}}}}
        for number, text in enumerate(texts, 10)
    }
    return json.dumps({"sourceLanguage": "en", "strings": strings}, indent=2, separators=(",", " : "))


def read_catalogue(content):
    return [each["localizations"]["fr"]["stringUnit"]["value"] for each in json.loads(content)["strings"].values()]


CUE = "{n}\n00:{n}:00,000 --> 00:{n}:02,000\n{0}\n"
# Each format's name, a maker of files from plain words, and a reader of the texts in the translated file.
FORMATS = {
    "a.txt": ("\n".join, lambda content: content.decode().split("\n")),
    "a.po": (each("@", 'msgid "{}"\nmsgstr ""\n'), read_po),
    "a.xlf": (
        each(
            '<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2"><file><body>@</body></file></xliff>',
            '<trans-unit id="{n}" xml:space="preserve"><source>{0}</source></trans-unit>',
        ),
        texts_of("target"),
    ),
    "a.xliff": (
        each(
            '<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" xml:space="preserve"><file>@</file></xliff>',
            '<unit id="{n}"><segment><source>{0}</source></segment></unit>',
        ),
        texts_of("target"),
    ),
    "a.json": (each('{"a": [@]}', '"{}"', ","), lambda content: json.loads(content)["a"]),
    "a.yml": (each("en:\n@", "  k{n}: {0}"), lambda content: list(yaml.safe_load(content).popitem()[1].values())),
    "a.properties": (each("@", "k{n} = {0}"), values_of(r"k\d+ = (.*)", unescaped)),
    "a.strings": (each("@", '"k{n}" = "{0}";'), values_of(r'"k\d+" = "((?:[^"\\]|\\.)*)";', unescaped)),
    "a.stringsdict": (
        each('<plist version="1.0"><dict>@</dict></plist>', "<key>k{n}</key><string>{0}</string>"),
        lambda content: list(plistlib.loads(content).values()),
    ),
    "a.xcstrings": (catalogue, read_catalogue),
    "a.resx": (each("<root>@</root>", '<data name="k{n}"><value>{0}</value></data>'), texts_of("value")),
    "a.php": (each("<?php return [@];", "'{}',"), read_php),
    "a.xml": (each("<resources>@</resources>", '<string name="s{n}">{0}</string>'), read_android),
    "a.ts": (
        each("<TS><context>@</context></TS>", "<message><source>{}</source><translation/></message>"),
        texts_of("translation"),
    ),
    "a.srt": (each("@", CUE), read_cues),
    "a.vtt": (each("WEBVTT\n\n@", CUE.replace(",", ".")), read_vtt),
    "a.md": (markdown, read_markdown),
    "a.mdx": (markdown, read_markdown),
    "a.html": (each("@", "<p>{}</p>"), read_html),
    "attributes.html": (each("@", "<p title='{}'></p>"), read_html),
    "a.docx": (lambda texts: docx(each("@", "<w:p><w:r><w:t>{}</w:t></w:r></w:p>")(texts)), read_docx),
}
