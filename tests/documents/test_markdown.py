"""The syntax of site generators stays, the prose in it is translated, and links to headings hold."""

import random
import re
import tomllib

import pytest
import yaml

from tests.documents import pages
from tests.documents.samples import COMMONMARK, parse, translate

WORDS = {"Lid": "Couvercle", "Tray": "Plateau"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.mdx", "---\ntitle: Lid\n---\nimport A from './a'\n\nTray\n"),
        ("a.mdx", "Lid\n\nexport function f() {\n  let a = '}'\n\nreturn <p>Don't {a}</p>\n}\n\nTray\n"),
        ("a.mdx", "export const A = () =>\n\n  <p>\n\n    <b>the end</b>\n\n  </p>\n\nLid\n\nTray\n"),
        ("a.mdx", "export const a = `one\n\ntwo`\n\n<>Lid</>\n\n<CodeBlock>\n  let a\n</CodeBlock>\n\nTray"),
        ("a.mdx", '<Tab title="src/lid.js" label="Lid" on={() => go({title: 1})}>\n\nTray\n\n</Tab>'),
        ("a.mdx", "## Lid \\{#lid}\n\n## Tray [#tray]\n"),
        ("a.md", "import Tabs from '@theme/Tabs';\n\n<Tabs>\n  <Tab label=\"Lid\">\n    Tray\n  </Tab>\n</Tabs>\n"),
        (
            "a.md",
            '<script setup>\nimport A from "a"\n</script>\n\n<Badge type="tip" text="Lid" />\n\nTray\n\n    a = 1',
        ),
        ("a.md", 'Lid\n\n    <Card title="In code" />\n\n- ```sh\n  echo a\n  ```\n\nTray\n'),
        ("a.md", "[TOC]\n\n!!! tip inline end\n    Lid\n\n//// tab | Tray\n    select: true\n////\n"),
        ("a.md", '--8<--\none.md\ntwo.md\n--8<--\n\nLid\n--8<-- "a.md:part"\nTray\n{: .wide }\n'),
        ("a.md", "Lid\n:   Tray\n\n    Lid\n\n*[HTML]: Tray\n"),
        ("a.md", "## ::: a.b\n    options:\n      heading: false\n\n::: a.c\n\nLid\n\n==Tray==\n"),
        ("a.md", '[Lid](a.md){ .button target="_blank" }\n\n[Tray]{.small}\n\n[Lid][a.Class]\n'),
        ("a.md", '<figure markdown>\n  ![Lid](a.png){ width="30" }\n  <figcaption>Tray</figcaption>\n</figure>\n'),
        ("a.md", '{{< figure\n  src="a b.png"\n  alt="Lid"\n>}}\n{{% note %}}\nTray\n{{% /note %}}\n'),
        ("a.md", "<div>\nLid\n{{< mermaid >}}\ngraph LR\n{{< /mermaid >}}\n</div>\n\n{{< hint >}}Tray{{< /hint >}}"),
        ("a.md", '{% hint style="info" %}\nLid\n{% endhint %}\n\n{% include a.html\n  b="c d" %}\n\nTray'),
        ("a.md", "::: details Lid {open}\nTray\n:::\n\n<<< @/a.js#part{2}\n\n::embed[Lid]{id=a}\n"),
        ("a.md", '> [!div class="a"]\n> Lid\n\n[!INCLUDE [a](a.md)]\n\n:::image source="a.png" alt-text="Tray":::\n'),
        ("a.md", "(part)=\n{ref}`Lid <part>`\n\n% the comment\n\n- ```{tip} Tray\n  :class: wide\n  Lid\n  ```\n"),
        ("a.md", "````{card} Lid\n---\nwidth: a lot\n---\n```{math}\nx = y\n```\nTray\n````\n\n```\ncode\n```\n"),
        ("a.md", "Lid\n\n\\begin{align}\na = b\n\\end{align}\n\n:::{code-block} c\nint x;\n:::\nTray\n"),
        ("a.md", "---\nlabel: the-id\nhero:\n  text: Lid\n  actions:\n    - {text: Tray, theme: brand}\n---\n"),
        (
            "a.md",
            '+++\n# title = "a"\nslug = "b title = \'c\'"\n[params]\nhero = {title = "Lid"}\ntext = "Tray"\n+++\n',
        ),
        # A sign or a fence that is not closed where it should be hides no prose.
        ("a.md", "Lid\n\n$$\n\nx = y\n$$ (one)\n\nTray"),
        ("a.md", "> ```sh\n> echo a\n\nLid\n\n- ```sh\n  echo b\n\nTray\n\n```sh\necho c\n```\n"),
        ("a.md", "```md\n> ```\n\t```\nthe code\n```\n\nLid\n\n1. - ~~~\n     the code\n     ~~~\n\nTray\n"),
        ("a.md", "```jsx\n<App>\n</App>\n```\n\n    the code\n\n<Card>\n\n    Lid\n\n</Card>\n\nTray\n\n    the code"),
        ("a.md", 'import {\n  A,\n} from \'./a\'\n\n<UI.Card $a="b" label="Lid" />\n\n<CTA label="Tray" />\n'),
        ("a.md", '> !!! note\n>     Lid\n>\n>     Tray\n\n{{</* figure alt="An example" */>}}\n'),
        ("a.md", "{{ table(\n  rows=all\n) }}\n\n{% codeblock %}\nlet a\n{% endcodeblock %}\n\n[Lid](a 'Tray')\n"),
        ("a.md", ":param first: Lid\n:returns: Tray\n:rtype: list of names\n\n```{contents} Lid\n```\n"),
        ("a.md", "---\nimage: {alt: Lid, title: /images/a.png}\n---\nTray"),
        ("a.html", "---\nlayout: page\ntitle: Lid\n---\n<p>Tray</p>"),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_only_the_prose_changes(name, content, line_end):
    content = content.replace("\n", line_end)
    assert translate(name, content, WORDS) == content.replace("Lid", "Couvercle").replace("Tray", "Plateau")


@pytest.mark.parametrize("page", ["MKDOCS", "MYST", "HUGO", "MDX", "SHED"])
def test_an_unchanged_text_gives_the_same_bytes_and_any_other_stays_text(page):
    name, content = "a.mdx" if page == "MDX" else "a.md", getattr(pages, page)
    document = parse(name, content)
    assert document.filled(document.sources).decode() == content
    assert not document.left
    again = parse(name, pages.translated(name, content, f" {pages.AWKWARD}"))
    assert sum("l'a" in source for source in again.sources) >= len(document.sources) - again.left.total()


@pytest.mark.parametrize(
    ("content", "source", "translation", "result"),
    [
        ("Use ++ctrl+c++ :a-2: now", "Use <x1/> <x2/> now", "<x2/> et <x1/>", ":a-2: et ++ctrl+c++"),
        ("A [`b`][] H~2~O", "A <x1/> H<x2/>O", "H<x2/>O <x1/>", "H~2~O [`b`][]"),
        ("A~b\\ c~ d^e\\ f^", "A<x1/> d<x2/>", "x<x2/> y<x1/>", "x^e\\ f^ y~b\\ c~"),
        ("A [b](c){.d} e", "A <g1>b</g1> e", "<g1>x</g1> y", "[x](c){.d} y"),
        ("A [b]{.d}\n\n[b]: c", "A <g1>b</g1>", "<g1>x</g1> y", "[x][b]{.d} y\n\n[b]: c"),
        ("A {doc}`b <c>` `d`", "A <g1>b</g1> `d`", "<g1>x_* `d` <y></g1>", "{doc}`x_*  ‹y› <c>``d`"),
        ("A {doc}`b <c>`", "A <g1>b</g1>", "x <g1></g1>", "x {doc}`c <c>`"),
        ("- {doc}`A <c>`", "A", "x_* | <y>", "- {doc}`x_* ｜ ‹y› <c>`"),
        ("[1](a 'A')", "A", 'l\'x "y"', "[1](a 'l&#39;x \"y\"')"),
        ("```{image} a\n:alt: A\n  b\n```", "A b", "x", '```{image} a\n:alt: "x"\n```'),
        ("A", "A", "x {%", "x &#123;%"),
        ("A", "A", "x {{ y }}", "x &#123;\\{ y \\}\\}"),
        ("A {b} `c`", "A {b} `c`", "x {b}`c` {d}", "x {b\\}`c` \\{d\\}"),
        ('A\n{{< b "c" >}}\nd', 'A {{< b "c" >}} d', 'x {{< b "c" >}}', 'x {{< b "c" >}}'),
        ('!!! note "A"', "A", 'x "y" < $5', '!!! note "x "y" &lt; $5"'),
        ('{{< a title="A \\"b\\"" >}}', 'A "b"', 'x "y" \\', '{{< a title="x \\"y\\" ＼" >}}'),
        ("<Card label='A' />", "A", '"{x}" |', '<Card label="&quot;&#123;x&#125;&quot; &#124;" />'),
        ("```{image} a\n:alt: A\n```", "A", "x: y", '```{image} a\n:alt: "x: y"\n```'),
    ],
)
def test_codes_move_with_their_words_and_the_models_signs_stay_text(content, source, translation, result):
    assert translate("a.md", content, {source: translation}) == result


def test_two_dollar_signs_open_no_math_beyond_their_paragraph():
    assert parse("a.md", "Rated $$ here.\n\nLid\n\n```sh\necho $$\n```\n").sources == ["Rated $$ here.", "Lid"]


@pytest.mark.parametrize("start", ["!!! a", "??? a", "/// a", "::: a", ": a", "% a", "(a)=", "--8<-- a", "import a"])
def test_a_translation_opens_no_block(start):
    result = parse("a.mdx", "Lid").filled([start]).decode()
    assert parse("a.mdx", result).sources == [start]
    assert COMMONMARK.render(result) == f"<p>{start.replace('<', '&lt;')}</p>\n"


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("{{< quiz >}}\nthe answer\n{{< /quiz >}}", "may hold code"),
        ("```{glossary}\nthe term\n```", "may hold code"),
        ('<Snippet text="npm install" />', "may hold code"),
        ('<Tabs values={[{label: "The lid"}]} />', "expressions"),
        ("---\ntitle: &a The lid\nslug: *a\n---\n", "other keys"),
        ("---\ntitle: {{ name }}\n---\n", "cannot be read"),
        ("+++\ntitle = The lid\n+++\n", "cannot be read"),
    ],
)
def test_what_is_not_safe_to_translate_is_left_and_counted(content, reason):
    document = parse("a.md", content)
    assert not document.sources
    [(why, count)] = document.left.items()
    assert reason in why
    assert count == 1


@pytest.mark.parametrize(
    ("content", "read"),
    [
        ("---\na:\n  - title: Lid # note\n---\n", yaml.safe_load),
        ("---\na: [{title: 'Lid'}]\n---\n", yaml.safe_load),
        ("+++\n[[a]]\ntitle = '''Lid'''\n+++\n", tomllib.loads),
    ],
)
def test_any_text_survives_in_front_matter(content, read):
    rng, document = random.Random(0), parse("a.md", content)
    for _ in range(50):
        text = "".join(rng.choices([*"\"'\\:#,]}é\t\x7f", "\n---\n", "\n+++\n", " ", "'''"], k=6)).join("ab")
        _, *lines, _, _ = document.filled([text]).decode().split("\n")
        assert read("\n".join(lines)) == {"a": [{"title": text}]}


def test_a_heading_with_no_latin_letter_keeps_the_number_that_mkdocs_gave_it():
    result = translate("a.md", "## 盖子\n\n## 托盘\n", {"盖子": "Lid", "托盘": "Tray"})
    assert result == '## Lid<a id="盖子"></a><a id="_1"></a>\n\n## Tray<a id="托盘"></a><a id="_2"></a>\n'


HEADINGS = "## Lid\n\n## Lid\n\n## Same\n\n## Tray {#own}\n"


@pytest.mark.parametrize(
    ("settings", "first", "second"),
    [
        ("mkdocs.yml", '## Couvercle<a id="lid"></a>', '## Couvercle<a id="lid-1"></a><a id="lid_1"></a>'),
        ("hugo.toml", "## Couvercle {#lid}", "## Couvercle {#lid-1}"),
        (".vitepress", "## Couvercle {#lid}", "## Couvercle {#lid-1}"),
        ("docusaurus.config.ts", "## Couvercle \\{#lid}", "## Couvercle \\{#lid-1}"),
        ("conf.py", "(0000000000-lid)=\n## Couvercle", "(0000000000-lid-1)=\n## Couvercle"),
    ],
)
def test_a_translated_heading_keeps_its_anchor_in_the_way_of_its_site(tmp_path, settings, first, second):
    page = tmp_path / "content" / "a.md"
    page.parent.mkdir()
    page.write_text(HEADINGS)
    (tmp_path / settings).touch()
    result = translate(str(page), HEADINGS, WORDS | {"Same": "Same"})
    assert re.sub(r"\d{10}", "0" * 10, result) == f"{first}\n\n{second}\n\n## Same\n\n## Plateau {{#own}}\n"


@pytest.mark.parametrize(
    ("content", "result"),
    [
        ("{{< a >}}\n\n## Lid", "{{< a >}}\n\n## Couvercle {#lid}"),
        ("[[toc]]\n\n## 1. Lid {.wide}", "[[toc]]\n\n## 1\\. Couvercle {.wide #_1-lid}"),
        ("> ## *Lid* ##", '> ## *Couvercle*<a id="lid"></a> ##'),
        ("Lid `a.b`\n---", 'Couvercle `a.b`<a id="lid-ab"></a><a id="lid-a-b"></a>\n---'),
        ('## Lid\n\n`<a id="lid">`', '## Couvercle<a id="lid"></a>\n\n`<a id="lid">`'),
        ("## :tada: Lid", '## :tada: Couvercle<a id="tada-lid"></a><a id="lid"></a>'),
        ("## <kbd>Esc</kbd> Lid", '## <kbd>Esc</kbd> Couvercle<a id="esc-lid"></a>'),
        ("## Lid { .wide }", '## Couvercle<a id="lid"></a> { .wide }'),
        ('<a name="lid"></a>\n\n## Lid', '<a name="lid"></a>\n\n## Couvercle'),
    ],
)
def test_a_page_outside_a_site_is_judged_by_its_own_syntax(content, result):
    document = parse("a.md", content)
    assert document.filled([each.replace("Lid", "Couvercle") for each in document.sources]).decode() == result
