"""Weblate's own LibreTranslate class, outside a Weblate site. It runs in Weblate's environment.

It reads `url`, `key` and `texts` as JSON, and prints what Weblate makes of the server.
"""

import json
import sys
from unittest import mock

import django
from django.conf import settings

# These need a database or the rest of the site. The class, its base class and its HTTP client are the real ones.
SITE_ONLY = (
    "checks.utils",
    "lang.models",
    "machinery.forms",
    "utils.celery",
    "utils.docs",
    "utils.errors",
    "utils.forms",
    "utils.validators",
)


def main():
    given = json.load(sys.stdin)
    settings.configure(SITE_DOMAIN="localhost", ENABLE_HTTPS=False, ALLOWED_MACHINERY_DOMAINS=[], USE_I18N=False)
    django.setup()
    sys.modules.update({f"weblate.{name}": mock.MagicMock(DocVersionsMixin=object) for name in SITE_ONLY})
    sys.modules["weblate.utils.version"] = mock.Mock(USER_AGENT="Weblate")
    from django.core.exceptions import ValidationError
    from weblate.machinery.base import UnsupportedLanguageError
    from weblate.machinery.libretranslate import LibreTranslateTranslation

    machine = LibreTranslateTranslation({"url": given["url"], "key": given["key"]})
    try:
        machine.validate_settings()
    except ValidationError as error:
        return {"refused": error.message}
    answers = {}
    for code, text in given["texts"].items():
        try:
            source, target = machine.get_languages(mock.Mock(code="en"), mock.Mock(code=code))
        except UnsupportedLanguageError:
            answers[code] = None
        else:
            answers[code] = machine.download_multiple_translations(source, target, [(text, None)])[text][0]["text"]
    return answers


if __name__ == "__main__":
    print(json.dumps(main()))
