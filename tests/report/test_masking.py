import json
from urllib.parse import quote

import pytest

from dagrig.report.masking import Masker, is_sensitive

SECRET = 'p@ss/w"örd\\1'


@pytest.mark.parametrize("spelling", [SECRET, quote(SECRET, safe=""), json.dumps(SECRET)[1:-1], repr(SECRET)[1:-1]])
def test_a_known_secret_is_masked_however_it_is_spelt(spelling):
    assert Masker([SECRET])({"rows": [f"<{spelling}>", 1, None]}) == {"rows": ["<***>", 1, None]}


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("postgresql://shop:shop@db:5432/shop", "postgresql://shop:***@db:5432/shop"),
        ("redis://:a@b@cache/0", "redis://:***@cache/0"),
        ("dbname=shop password=shop host=db", "dbname=shop password=*** host=db"),
        ("PGPASSWORD='two words' psql", "PGPASSWORD='***' psql"),
        ('connect(password = "it\'s")', 'connect(password = "***")'),
        ("{'user': 'shop', 'password': 'shop'}", "{'user': 'shop', 'password': '***'}"),
        (r"{\"api_key\": \"abc\", \"a\": \"b\"}", r"{\"api_key\": \"***\", \"a\": \"b\"}"),
        ("a\n-----BEGIN OPENSSH PRIVATE KEY-----\nb3Blbn+/\n-----END OPENSSH PRIVATE KEY-----\nz", "a\n***\nz"),
    ],
)
def test_what_stands_as_a_password_is_masked_though_unknown(text, masked):
    assert Masker([])(text) == masked


def test_passwords_that_are_ordinary_words_leave_other_text_alone():
    text = "airflow.providers.postgres: password authentication failed for shop at http://db:8080/a@b"
    assert Masker(["airflow", "postgres", "shop", ""])(text) == text


def test_sensitive_names():
    names = ["DB_PASSWORD", "slack_token", "aws_secret_access_key", "region", "tokenizer"]
    assert list(filter(is_sensitive, names)) == names[:3]
