"""A broken file is named with the line that has to change, and with advice that needs no command line."""

import pytest

from gemma_keras.documents.xml import nodes
from gemma_keras.errors import UserError
from tests.documents.samples import parse

SOUND = {
    "en.json": '{\n  "a": "One", // Note\n\n  "b": {\n    "c": "Two"\n  },\n  "d": {\n    "e": "Three"\n  }\n}\n\n',
    "en.yml": 'en:\n  a: "One"\n\n  b: Two\n  c: [Three, Four]\n  d: "Five"\n  e: Six\n',
    "en.php": "<?php return [\n  'a' => 'One',\n\n  'b_c' => [\n    'd' => 'Two',\n  ],\n  'e' => [\n    'f' => 'Six',"
    "\n  ],\n];\n\n",
    "en.strings": '/* Note */\n"a" = "One";\n\n"b" = "Two";\n',
    "en.xml": '<?xml version="1.0"?>\n<resources>\n  <!-- Noté -->\n  <string name="a">One</string>\n\n'
    '  <plurals name="b">\n    <item quantity="other"><![CDATA[Two]]></item>\n  </plurals>\n  <!-- End -->\n'
    "</resources>\n\n",
    "en.po": 'msgid "One"\nmsgstr ""\n\n# Note\nmsgid "Two"\nmsgstr ""\n',
    "en.md": '---\ntitle: "One"\nauthor: Two\nsummary: "Three"\n---\nFour\n',
}


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("name", "right", "wrong", "line", "advice"),
    [
        ("en.json", '"One",', '"One"', 2, "missing comma"),
        ("en.json", '"One",', '"One,', 2, "Close the text"),
        ("en.json", '"One",', "", 2, "Give this key a value"),
        ("en.json", '"b": {', '"b":', 4, "opening bracket"),
        ("en.json", '"Two"', "", 5, "Give a value"),
        ("en.json", '"Two"', "Two", 5, "double quotes"),
        ("en.json", "  },", "  }", 6, "missing comma"),
        ("en.json", "  }\n}", "}", 7, "Close the {"),
        ("en.json", "  }\n}", "  }", 9, "ends too soon"),
        ("en.yml", "en:", "en", 1, "Put a colon"),
        ("en.yml", '"One"', '"One', 2, "runs on to line 6"),
        ("en.yml", "b: Two", "b Two", 4, "Put a colon"),
        ("en.yml", "  c:", "    c:", 5, "indentation"),
        ("en.yml", "Four]", "Four", 5, "bracket"),
        ("en.yml", '"Five"', '"Five', 6, "Close the quote"),
        ("en.yml", "Six", "S\x01x", 7, "Remove that character"),
        ("en.php", "'One',", "'One'", 2, "missing comma"),
        ("en.php", "'One',", "'One,", 2, "bare quote"),
        ("en.php", "'Two',\n  ],", "'Two',\n  ]", 6, "comma after the array"),
        ("en.php", "'Six',", "'Six,", 8, "bare quote"),
        ("en.php", "];", "", 9, "ends too soon"),
        ("en.strings", '"One";', '"One"', 2, "missing semicolon"),
        ("en.strings", '"One";', '"One;', 2, "bare quote"),
        ("en.xml", "Noté -->", "Noté", 3, "Close the <!--"),
        ("en.xml", "</string>", "", 4, "Close the <string> that opens here, before the </resources> on line 10"),
        ("en.xml", "</string>", "</string", 4, "lacks a quote or its >"),
        ("en.xml", "One", "One & all", 4, "&amp;"),
        ("en.xml", 'name="b"', 'name="b', 6, "lacks a quote"),
        ("en.xml", "]]>", "", 7, "Close the <![CDATA["),
        ("en.xml", "</plurals>", "</plural>", 8, "No <plural> is open"),
        ("en.xml", "</resources>", "", 9, "ends too soon"),
        ("en.po", '"One"\nmsgstr ""', '"One"', 1, "msgstr"),
        ("en.po", '"Two"', '"Two', 5, "missing quote"),
        ("en.po", "Two", "Tw\udce9", 5, "save it as UTF-8"),
        ("en.md", '"One"', '"One', 2, "Close the quote"),
        ("en.md", "author: ", "author ", 3, "Put a colon"),
    ],
)
def test_the_line_is_that_of_the_mistake(name, right, wrong, line, advice, line_end):
    assert SOUND[name].count(right) == 1
    broken = SOUND[name].replace(right, wrong).replace("\n", line_end)
    with pytest.raises(UserError, match=f"^{name}:{line}: ") as refusal:
        parse(name, broken.encode(errors="surrogateescape"))
    assert advice in refusal.value.without_flags


def test_an_xml_file_that_comes_in_many_chunks_gets_the_same_line():
    text = "<a>\n" + "<b>é</b>\n" * 50 + '<b c="d>\n<e/></b>\n</a>'
    chunks = (text[start : start + 40] for start in range(0, len(text), 40))
    with pytest.raises(UserError, match=r"a\.xml:52: .*lacks a quote"):
        list(nodes.Parser("a.xml", ["b"]).units(chunks))


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("a.txt", b"Caf\xe9", "save it as UTF-8"),
        ("a.yml", b"a: Caf\xe9", "save it as UTF-8"),
        ("a.html", '<meta charset="cp1252">Café au lait', "make it declare UTF-8"),
        ("a.xlf", '<xliff><file source-language="de"><trans-unit/></file></xliff>', "Choose a direction from de"),
        ("a.po", 'msgid ""\nmsgstr "Language: de\\n"\n\nmsgid "Yes"\nmsgstr "Ja"\n', "Choose a direction into de"),
        ("de.yml", "de:\n  a: Ja\n", "Choose a direction from de"),
        ("a.xcstrings", '{"sourceLanguage": "de", "strings": {}}', "Choose a direction from de"),
        ("a.php", "<?php echo 1;", "Move its texts"),
        ("a.ts", "let a = 1;", "Move its messages"),
        ("a.xml", "<project/>", "copy its texts into a .txt file"),
        ("package.json", '{"name": "My app"}', "such as en.json"),
    ],
)
def test_advice_about_a_flag_has_another_form_for_a_person_with_no_command_line(name, content, advice):
    with pytest.raises(UserError, match=" --") as refusal:
        parse(name, content)
    assert advice in refusal.value.without_flags
    assert "--" not in refusal.value.without_flags
