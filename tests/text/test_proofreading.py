"""The checks that need no model: each names its slip, and passes what translators do on purpose."""

import pytest

from gemma_keras.text import numerals, proofreading
from gemma_keras.text.languages import Direction
from gemma_keras.text.segment import Problem

SLIPS = [
    ("repeated", "fr", "Save the scene", "Enregistrer la scène, enregistrer la scène"),
    ("repeated", "fr", "Open", "Ouvrir Ouvrir"),
    ("repeated", "fr", "It failed. Try again.", "Cela a échoué. Réessayez. Cela a échoué."),
    ("repeated", "fr", "Move %s %s up", "Monter le nœud le nœud %s %s"),
    ("repeated", "ja", "Save the file", "ファイルを保存ファイルを保存"),
    ("copied", "fr", "Save the current scene.", "Save the current scene"),
    ("copied", "fr", "Save the current scene first.", "Enregistrer : Save the current scene first."),
    ("only_tags", "fr", "Press <b>Save</b> for {name}", "<b></b> {name}."),
    ("broken_character", "fr", "Scene", "Sc\ufffdne"),
    ("altered_identifier", "fr", "Add a TwoBoneIK3D node", "Ajouter un nœud TwoBoneK3D"),
    ("altered_identifier", "fr", "Send an HTTPRequest", "Envoyer une HTTPRequête"),
    ("altered_identifier", "fr", "Set max_depth first", "Réglez d'abord profondeur_max"),
    ("altered_identifier", "fr", "Open project.godot.", "Ouvrez projet.godot."),
    ("altered_identifier", "ja", "Edit the TileMap", "TileMapperを編集"),
    ("changed_number", "fr", "Wait 10 seconds", "Attendez 100 secondes"),
    ("changed_number", "fr", "Delete 12 files", "Supprimer les fichiers"),
    ("changed_number", "fr", "2D view", "Vue 3D"),
    ("changed_number", "ja", "2.4 million people", "250万人"),
    ("unbalanced", "fr", "Size (in pixels)", "Taille (en pixels"),
    ("unbalanced", "fr", 'Open "%s"', "Ouvrir « %s «"),
    ("unbalanced", "fr", "Open '%s'", "Ouvrir '%s"),
    ("unbalanced", "de", 'Open "%s"', "„%s öffnen"),
    ("unbalanced", "ja", 'Open "%s"', "「%sを開く"),
]
SOUND = [
    ("fr", "We get up", "Nous nous levons"),
    ("fr", "Come here, come here!", "Viens ici, viens ici !"),
    ("fr", "Audio Bus", "Audio Bus"),
    ("fr", "OpenGL ES API", "OpenGL ES API"),
    ("en-GB", "Save the current scene.", "Save the current scene."),
    ("fr", "%s: %d", "%s : %d"),
    ("fr", "Shown as \ufffd", "Affiché comme \ufffd"),
    ("fr", "Merge the TileSets, e.g. a.tres.", "Fusionner les TileSet, p. ex. a.tres."),
    ("ja", "Edit the TileMap in main.tscn", "main.tscnのTileMapを編集"),
    ("fr", "table_name", "nom_table"),
    ("fr", "Free: 4 GiB", "Libre : 4 Gio"),
    ("fr", "1,500.5 points for 3 players", "1 500,5 points pour trois joueurs"),
    ("fr", "It rained 2 to 4 inches", "Il a plu 5 à 10 cm"),
    ("ja", "It cost $140 million", "1 億 4 千万ドルかかった"),
    ("fr", "Move %1$s to %2$s", "Déplacer vers %2$s"),
    ("fr", "The version of 'tool'", "La version d'« tool »"),
    ("fr", "Name of '%s'", "Nom d'%s"),
    ("fr", '"It goes on', "« Cela continue"),
    ("fr", "1) Open it", "1) Ouvrez-le"),
    ("it", "A little", "Un po'"),
    ("de", 'Open "%s"', "»%s« öffnen"),
    ("ja", "Size (pixels)", "サイズ（ピクセル)"),
    ("fr", "Add 3 nodes", " "),
]


@pytest.mark.parametrize(("name", "language", "source", "translation"), SLIPS)
def test_a_slip_gets_its_own_name_and_no_other(name, language, source, translation):
    assert proofreading.problems(source, translation, Direction("en", language)) == [name]


@pytest.mark.parametrize(("language", "source", "translation"), SOUND)
def test_what_translators_do_on_purpose_passes(language, source, translation):
    assert proofreading.problems(source, translation, Direction("en", language)) == []


def test_a_text_full_of_numbers_does_not_have_each_one_spelt_out(monkeypatch):
    monkeypatch.delattr(numerals, "_spellings")
    source = ", ".join(map(str, range(2000)))
    assert proofreading.problems(source, "Rien", Direction("en", "fr")) == [Problem.CHANGED_NUMBER]


def test_every_problem_has_its_own_words():
    assert len({problem.note for problem in Problem}) == len({each.description for each in Problem}) == len(Problem)
