"""Which strings of a locale file are not prose: the paths, colours, ids and patterns that only the app reads."""

import re

NOT_PROSE = "paths, colours, ids and patterns"
_FILE_SUFFIXES = (
    "png|jpe?g|gif|svg|webp|avif|ico|bmp|mp[34]|wav|ogg|webm|pdf|html?|mdx?|txt|css|scss|m?js|jsx|tsx?|json|ya?ml|xml"
    "|php|py|rb|csv|zip|ttf|otf|woff2?"
)
_LITERAL = re.compile(
    rf"""
      [a-z][a-z\d+.-]*://\S+ | (?:mailto|tel|sms|data|urn|geo):\S+ | [\w.+-]+@[\w-]+(?:\.[\w-]+)+    # addresses
    | (?:\.{{1,2}}|~)/\S* | /[\w.:{{}}%@-]+(?:[/?\#.]\S*) | [A-Za-z]:\\\S*                           # paths
    | [\w./@{{}}%-]*[\w}}]\.(?:{_FILE_SUFFIXES})(?:[?\#]\S*)?                                        # files
    | (?:application|image|text|audio|video|font)/(?:[a-z\d]+[.+-][\w.+-]+|json|xml|pdf|html|plain|png|jpeg|css|csv)
    | \#(?:[\da-fA-F]{{3,4}}|[\da-fA-F]{{6}}|[\da-fA-F]{{8}}) | (?:rgb|hsl|oklch|var|calc|url)a?\([^\n]*\)  # colours
    | -?[\d.]+(?:px|r?em|pt|vh|vw|dp|sp)
    | [\da-fA-F]{{8}}(?:-[\da-fA-F]{{4}}){{3}}-[\da-fA-F]{{12}} | (?=[a-f]*\d)[\da-f]{{12,}}         # ids
    | [a-z][a-z\d]*(?:_[a-z\d]+)+ | [A-Z][A-Z\d]*(?:_[A-Z\d]+){{2,}} | [a-z]{{2,}}\d*(?:[A-Z][a-z\d]+)+
    | [a-z][\w-]+(?:\.[A-Za-z][\w-]+){{2,}}
    | [a-z]{{2}}[-_][A-Z]{{2}} | ltr | rtl | (?i:utf-(?:8|16)|iso-8859-\d+|windows-125\d)
    | \^\S+\$                                                                                       # a pattern
    """,
    re.VERBOSE | re.ASCII,
)
_PRICE_UNIT = re.compile(r"(?:/[a-z]+)?/(?:mo|month|yr|year)\.?")
_SYMBOL = re.compile(r":[a-z_][\w.]*")
_STRFTIME = re.compile(r"(?:%[-_0^#:]?[A-Za-z]|[\W\d_TZ])+")
# The fields of a date in Java, .NET, Unicode and Moment.js.
_DATE_FIELD = r"y{1,4}|Y{2,4}|M{1,5}|L{1,4}|Do|[dD]{1,4}|E{1,5}|[Hhms]{1,2}|S{1,3}|tt|[aAzZX]{1,4}"
_DATE = re.compile(rf"(?:(?:{_DATE_FIELD})(?![A-Za-z])|'T'|[^\w']|\d)+")
_LONG_DATE_FIELD = re.compile(r"yy|YY|MM|dd|DD|[Hh]:mm|mm:ss|EEE")
_DATE_KEY = re.compile(r"(?i)format|pattern|date|time")
_ROUTE_KEY = re.compile(r"(?i)(?:url|uri|href|link|path|route|slug|src)s?\Z")
_NAME_KEY = re.compile(r"(?:\A|[._-])(?:icon|id|class|colou?r)\Z|[a-z](?:Icon|Id|ClassName|Colou?r)\Z")
# Rails keeps these settings among its messages.
_RAILS_KEY = re.compile(r"date\.order\.\d|number\.(?:.+\.)?round_mode|i18n\.(?:plural|transliterate)\..+")
_LANGUAGE_KEY = re.compile(r"(?i)(?:lang|language|locale)(?:[._-]?code)?\Z")


def is_prose(text: str, key: str) -> bool:
    """Whether a string is for people to read. Its `key` decides where its shape alone does not."""
    text = text.strip()
    if _PRICE_UNIT.fullmatch(text) and not _ROUTE_KEY.search(key):
        return True
    if _LITERAL.fullmatch(text) or _SYMBOL.fullmatch(text) or _STRFTIME.fullmatch(text):
        return False
    if _RAILS_KEY.fullmatch(key) or (_LANGUAGE_KEY.search(key) and re.fullmatch("[a-z]{2}", text)):
        return False
    # `24h`, `%dd` and `{0}h {1}m` are lengths of time.
    has_date_key = len(text) > 2 and _DATE_KEY.search(key) and not re.search(r"\d", text)
    if _DATE.fullmatch(text) and "%" not in text and (_LONG_DATE_FIELD.search(text) or has_date_key):
        return False
    if _ROUTE_KEY.search(key) and re.fullmatch(r"[/#]\S+|[a-z\d]+(?:[/-][a-z\d]+)+/?", text):
        return False
    return not (_NAME_KEY.search(key) and re.fullmatch(r"[a-z\d]+(?:[-:][a-z\d]+)+", text))
