"""Template code in HTML, and source code, never reach the model as prose."""

import jinja2
import pytest

from gemma_keras import documents
from gemma_keras.config import TextConfig
from gemma_keras.corpus import folders
from gemma_keras.errors import UserError
from gemma_keras.text import codes
from tests.documents.samples import parse, translate

WORDS = {"Bell": "Sonnette", "Saddle": "Selle"}


def in_french(text):
    return text.replace("Bell", "Sonnette").replace("Saddle", "Selle")


@pytest.mark.parametrize(
    "content",
    [
        '<% if a < b && c["</p>"] %>Bell<% else %>Saddle<% end %>',
        "<%= form_with model: bike do |f| %>Bell<% end %><%# some words %>Saddle",
        "<% parts.forEach(part => { -%>Bell<%- }) -%>Saddle",
        "{% extends 'a.html' %}\n{% if a > b and\n c < 2 %}Bell{% else %}Saddle{% endif %}{# <b>note</b> #}",
        "{% comment %}Old words{% endcomment %}Bell{% set a = {'b': {'c': 1}} %}Saddle",
        "<?php if ($a->b > 1): ?>Bell<?php else: ?>Saddle<?php endif; echo '<p>words</p>';",
        "{{#if bike}}Bell{{else}}Saddle{{/if}}{{!-- some }} words --}}",
        "---\nlayout: some words\n---\nBell{% include a.html %}Saddle",
        "{{ range .Parts }}Bell{{ else }}Saddle{{ end }}",
        "@if (a > size(b)) {\n  Bell\n} @else {\n  Saddle\n}\n",
        "@section('title') Bell @endsection @if ($a) Saddle @endif",
        '<html lang="{{ lang }}"><a href="<%= url "a", b: "c" %>" <%= hidden if a > 1 %> title="Bell">Saddle</a>',
        """<img alt="{% if a == "b" %}Bell{% else %}Saddle{% endif %}" title="<?= t("some words") ?>">""",
        "<img alt=<%= some words %> title={{words}}><{{ tag }}>Bell</{{ tag }}><p>Saddle</p>",
        "<pre{% if a %} id=b{% endif %}>Some words</pre><p>Bell</p><script>if(a){{ b }</script><p>Saddle</p>",
    ],
)
def test_code_stays_and_each_branch_is_a_text_of_its_own(content):
    assert translate("a.html", content, WORDS) == in_french(content)


@pytest.mark.parametrize("frame", ["<p>%s</p>", '<img alt="%s">', "<img alt='%s'>"])
@pytest.mark.parametrize(
    "code",
    [
        '<%= link_to "Some words", a > b && c %>',
        "<?php echo $a->b['c']; ?>",
        '{{ t("some }} words", {a: {b: 1}}) | safe }}',
        "{{{ a && b }}}",
        '{% trans "Some words" %}',
        "{{ a\n | b }}",
    ],
)
def test_a_value_is_one_code_of_its_sentence(frame, code):
    document = parse("a.html", frame % f"Ring {code} twice")
    [source] = document.sources
    [found] = codes.find(source)
    assert source == f"Ring {found.text} twice"
    assert document.filled([f"{found.text} & sonnez"]).decode() == frame % f"{code} &amp; sonnez"


@pytest.mark.parametrize("answer", ["{{ 6 * 7 }}", "a {% raw b", "a {# b", "a {<x1/>", 'l\'a "b"'])
def test_what_the_model_writes_never_becomes_code(answer):
    document = parse("a.html", "<p title='Ring {{ a }}'>Ring <?= b ?>{{ a }}</p>")
    page = jinja2.Template(document.filled([answer] * 2).decode()).render(a="A")
    assert (page.count("A"), page.partition(">")[0].count("'"), "42" in page) == (2, 2, False)


def test_a_template_is_known_by_its_two_suffixes():
    assert translate("show.html.erb", "<p>Bell</p><% a %>Saddle", WORDS) == "<p>Sonnette</p><% a %>Selle"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *((f"a.{suffix}", "title: 'Bell'") for suffix in ("js", "JSX", "tsx", "py", "vue", "erb", "text.erb", "css")),
        ("run", "#!/bin/sh\nls"),
        ("a.pl", 'use strict;\nmy $a = 1;\nprint "Bell";\n'),
        ("a.cs", "\ufeffusing System;\n\nclass Bell\n{\n    int size = f();\n}\n"),
        ("a.sh", "# Rings the bell.\nset -e\nSIZE=2\nring $SIZE\n"),
        ("a.ml", 'let bell = "Bell"\nlet () = print_endline bell\n'),
    ],
)
def test_source_code_is_refused_unless_it_is_called_lines(name, content):
    assert documents.is_structured(name, content.encode())
    with pytest.raises(UserError, match=r"is source code.*--input_format=lines"):
        parse(name, content)
    assert parse(name, content, form="lines").sources


@pytest.mark.parametrize("name", ["corpus.pl", "news.cs", "train.sh", "data.ml"])
def test_a_suffix_that_names_a_language_is_lines_of_text(name):
    lines = ["Dzwonek jest głośny;", "use it (or not);", "let us go", "Koniec."]
    assert parse(name, "\n".join(lines)).sources == lines


def test_a_folder_passes_over_its_source_code(tmp_path):
    for name in ("a.js", "a.py", "a.erb", "a.html.erb", "a.txt"):
        (tmp_path / name).write_text("Bell")
    assert [each.place for each in folders.find(TextConfig(input=str(tmp_path)))] == ["a.html.erb", "a.txt"]
