"""Filled locale files, as the programs that they are for read them."""

import json
import plistlib
import shutil
import subprocess

import pytest
import yaml

from tests.documents import hard_texts
from tests.documents.samples import parse
from tests.peers import consumers

JAVA = """
import java.nio.file.*;
import java.util.*;

public class Read {
    public static void main(String[] files) throws Exception {
        for (String file : files) {
            Properties properties = new Properties();
            properties.load(Files.newInputStream(Path.of(file)));
            StringJoiner line = new StringJoiner(",", "[", "]");
            for (String key : new String[] {"a", "b", "c", " d", "e", "f:", "g", "h"}) {
                StringBuilder json = new StringBuilder();
                properties.getProperty(key).chars().forEach(unit -> json.append(String.format("\\\\u%04x", unit)));
                line.add('"' + json.toString() + '"');
            }
            System.out.println(line);
        }
    }
}
"""
# Each command prints a line of JSON for each file.
COMMANDS = {
    "en.properties": ["java", "Read.java"],
    "en.php": ["php", "-r", 'foreach (array_slice($argv, 1) as $file) echo json_encode(require $file), "\\n";'],
    "en.yml": ["ruby", "-ryaml", "-rjson", "-e", "ARGV.each { |file| puts YAML.load_file(file).to_json }"],
}


@pytest.mark.parametrize("name", COMMANDS)
def test_any_text_is_read_back_by_the_formats_own_language(name, tmp_path):
    command = COMMANDS[name]
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    (tmp_path / "Read.java").write_text(JAVA)
    cases = {f"{seed}.{name}": case for seed, case in enumerate(hard_texts.filled(name, 500))}
    for file, (_, content) in cases.items():
        (tmp_path / file).write_bytes(content)
    printed = subprocess.run([*command, *cases], cwd=tmp_path, capture_output=True, check=True).stdout
    for line, (texts, _) in zip(printed.splitlines(), cases.values(), strict=True):
        assert hard_texts.strings_in(json.loads(line)) == texts


def with_forms_named(name, content, target):
    """The file with each translation led by its key."""
    document = parse(name, content, ("en", target))
    return document.filled([f"{segment.context} {segment.text}" for segment in document.segments])


@pytest.mark.parametrize("target", ["ar", "ru", "pl", "fr", "ja", "cy"])
def test_i18next_finds_a_form_for_every_number(target):
    source = {"n_one": "{{count}} cup", "n_other": "{{count}} cups"}
    endings = {"one": "st", "two": "nd", "few": "rd", "other": "th"}
    source |= {f"n_ordinal_{category}": f"{{{{count}}}}{ending} cup" for category, ending in endings.items()}
    script = """
        import i18next from 'i18next';
        const {lng, translation} = given;
        await i18next.init({lng, fallbackLng: false, resources: {[lng]: {translation}}, showSupportNotice: false});
        answer([...Array(125).keys(), 1000000].flatMap(count => [false, true].map(ordinal => {
            const form = new Intl.PluralRules(lng, {type: ordinal ? 'ordinal' : 'cardinal'}).select(count);
            return [`n_${ordinal ? 'ordinal_' : ''}${form} ${count}`, i18next.t('n', {count, ordinal})];
        })));
    """
    translation = json.loads(with_forms_named("en.json", json.dumps(source), target))
    shown = consumers.node(script, {"lng": target, "translation": translation})
    assert len(shown) == 252
    assert [text for start, text in shown if not text.startswith(start)] == []


def test_pyyaml_and_plistlib_find_each_russian_form():
    forms = {"one": "%d cup", "other": "%d cups"}
    rule = {"NSStringFormatSpecTypeKey": "NSStringPluralRuleType", "NSStringFormatValueTypeKey": "d"}
    expected = {form: f"a.n.{form} {forms.get(form, forms['other'])}" for form in ("one", "few", "many", "other")}
    rails = with_forms_named("en.yml", yaml.safe_dump({"en": {"a": {"n": forms}}}), "ru")
    assert yaml.safe_load(rails) == {"ru": {"a": {"n": expected}}}
    apple = with_forms_named("a.stringsdict", plistlib.dumps({"a": {"n": rule | forms}}), "ru")
    assert plistlib.loads(apple) == {"a": {"n": rule | expected}}
