"""A page's text, as a person reads it."""

import html
import re


def words(page):
    plain = re.sub(r"(?s)<(style|script)\b.*?</\1>|</?b>", "", page)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", plain)).split())
