"""Translated pages in the tools that build sites. No model is loaded."""

import shutil
import subprocess
import urllib.parse
from pathlib import Path

import pytest
from lxml import html

from tests.documents import pages
from tests.peers import consumers

each_ending = pytest.mark.parametrize("ending", ["", f" {pages.AWKWARD}"], ids=["plain", "awkward"])

MKDOCS_SETTINGS = """\
site_name: Garden
theme: {name: material}
validation: {anchors: warn, unrecognized_links: warn}
markdown_extensions:
  [abbr, admonition, attr_list, def_list, md_in_html, pymdownx.blocks.admonition, pymdownx.details, pymdownx.keys,
  pymdownx.mark, pymdownx.tilde, pymdownx.arithmatex, {pymdownx.snippets: {check_paths: true}},
  {pymdownx.tabbed: {alternate_style: true}}]
"""
SPHINX_SETTINGS = """\
extensions = ["myst_parser"]
myst_enable_extensions = ["attrs_inline", "colon_fence", "dollarmath", "substitution"]
myst_heading_anchors = 3
"""
COMPILE = """
import {compile} from '@mdx-js/mdx'
import directive from 'remark-directive'
import frontmatter from 'remark-frontmatter'
import gfm from 'remark-gfm'
import slug from 'rehype-slug'

const nodes = (node) => [node, ...(node.children ?? []).flatMap(nodes)]
const results = []
for (const page of given) {
  let all
  const keep = () => (tree) => { all = nodes(tree) }
  await compile(page, {remarkPlugins: [frontmatter, directive, gfm], rehypePlugins: [slug, keep]})
  const props = all.flatMap((node) => node.attributes ?? []).filter((each) => typeof each.value == 'string')
  results.push({
    shape: all.filter((node) => node.type != 'text' && node.name != 'a').map((node) => node.tagName ?? node.type),
    scripts: all.filter((node) => /Expression|esm/i.test(node.type)).map((node) => node.value),
    ids: [...all.map((node) => node.properties?.id), ...props.map((each) => each.name == 'id' && each.value)],
    texts: all.filter((node) => node.type == 'text').map((node) => node.value),
    props: props.map((each) => each.value),
  })
}
answer(results)
"""


def sites(folder, files, ending):
    """A site in English, and a copy with its pages translated."""
    for name, text in files.items():
        (folder / "en" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "en" / name).write_text(text)
    shutil.copytree(folder / "en", folder / "fr")
    for name, text in files.items():
        if name.endswith(".md"):
            (folder / "fr" / name).write_text(pages.translated(folder / "en" / name, text, ending))
    return folder / "en", folder / "fr"


def check_built(source, translation, names, content, ending):
    """Each built page has its source's elements and anchors, no dead link, and the model's words as they were."""
    for name in names:
        [before], [after] = (html.parse(site / name).xpath(content) for site in (source, translation))
        assert shape(after) == shape(before)
        automatic = {each for each in before.xpath(".//@id") if not each.startswith("id")}
        assert automatic <= set(after.xpath(".//@id"))
        for link in map(urllib.parse.urlsplit, after.xpath(".//a/@href")):
            if link.fragment:
                assert urllib.parse.unquote(link.fragment) in ids_of(translation / name, link.path), link
        for paragraph in after.xpath(".//p[not(@class)][normalize-space(text())]"):
            assert ending in paragraph.text_content()
    assert "Jngre ng qhfx." in (translation / names[0]).read_text()


def shape(element):
    is_an_anchor = "(self::a or self::span) and @id and not(node())"
    # Sphinx wraps the text of a link that it resolves late.
    is_a_wrapper = "@class='xref myst'"
    return [(each.tag, each.get("class")) for each in element.xpath(f".//*[not({is_an_anchor} or {is_a_wrapper})]")]


def ids_of(page, path):
    other = page.parent / path.lstrip("/") if path else page
    return html.parse(other).xpath("//@id")


@each_ending
def test_mkdocs_builds_strictly(tmp_path, ending):
    files = {"docs/index.md": pages.MKDOCS, "docs/shed.md": pages.SHED, "parts/tools.txt": "## Tools\n"}
    both = sites(tmp_path, files | {"mkdocs.yml": MKDOCS_SETTINGS}, ending)
    for site in both:
        done = consumers.python("-m", "mkdocs", "build", "--strict", "--no-directory-urls", cwd=site)
        assert done.returncode == 0, done.stdout
    check_built(*(site / "site" for site in both), ["index.html", "shed.html"], "//article", ending)


@each_ending
def test_sphinx_builds_with_no_warning(tmp_path, ending):
    both = sites(tmp_path, {"index.md": pages.MYST, "shed.md": pages.SHED, "conf.py": SPHINX_SETTINGS}, ending)
    for site in both:
        done = consumers.python("-m", "sphinx", "-W", "-q", "-D", "smartquotes=0", ".", "site", cwd=site)
        assert done.returncode == 0, done.stdout
    check_built(*(site / "site" for site in both), ["index.html", "shed.html"], "//*[@role='main']", ending)


@each_ending
def test_hugo_builds_with_no_warning(tmp_path, ending):
    hugo = shutil.which("hugo", path=Path(__file__).parents[2] / ".venv-hugo" / "bin") or shutil.which("hugo")
    if not hugo:
        pytest.skip("Hugo is not installed.")
    files = {
        "hugo.toml": 'uglyURLs = true\ndisableKinds = ["home", "taxonomy", "term"]\n'
        "[markup.goldmark.extensions.typographer]\ndisable = true\n",
        "layouts/single.html": '<meta charset="utf-8"><title>{{ .Title }}</title><main>{{ .Content }}</main>',
        "layouts/shortcodes/notice.html": "{{ .Inner }}",
        "layouts/shortcodes/figure.html": '<figure>{{ .Get "caption" }}</figure>',
        "content/garden.md": pages.HUGO,
        "content/shed.md": pages.SHED.replace("index.md", "garden.html"),
    }
    both = sites(tmp_path, files, ending)
    for site in both:
        done = subprocess.run([hugo, "--panicOnWarning"], cwd=site, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    check_built(*(site / "public" for site in both), ["garden.html", "shed.html"], "//main", ending)
    page = html.parse(tmp_path / "fr/public/garden.html")
    assert page.findtext(".//title") == "Gur tneqra" + ending
    assert page.findtext(".//figure") == "N shyy orq" + ending.replace("\\", "＼")


@each_ending
def test_mdx_compiles_to_the_same_elements_and_scripts(ending):
    before, after = consumers.node(COMPILE, [pages.MDX, pages.translated("a.mdx", pages.MDX, ending)])
    assert after["shape"] == before["shape"]
    assert after["scripts"] == before["scripts"]
    assert {"water-the-beds", "notes", "notes-1"} <= set(before["ids"]) <= set(after["ids"])
    assert {"Uneq sebfg" + ending, "Onpx orq" + ending, "snow flake"} <= set(after["props"])
    assert {"Cehar gur ebfrf." + ending, "Sebag orq" + ending} <= set(after["texts"])
