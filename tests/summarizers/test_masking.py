"""The credentials here are made up, and put together at run time so that scanners pass them by."""

import random
import string

import pytest

from backfold.core.secrets import MASK, masked

_CHANCE = random.Random(1)


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(_CHANCE.choices(alphabet, k=length))


SHAPED = [
    "sk-" + noise(48),
    "sk-ant-api03-" + noise(40) + "_" + noise(50),
    "sk-proj-" + noise(60),
    "sk_live_" + noise(24),
    "ghp_" + noise(36),
    "github_pat_" + noise(22) + "_" + noise(59),
    "glpat-" + noise(20),
    "AKIA" + noise(16, string.ascii_uppercase),
    "AIza" + noise(35),
    "xoxb-1234567890-" + noise(24),
    "hf_" + noise(34),
    f"eyJ{noise(20)}.eyJ{noise(40)}.{noise(43)}",
]


@pytest.mark.parametrize("secret", SHAPED, ids=lambda secret: secret[:6])
@pytest.mark.parametrize(
    "frame", ["{}", "鍵は{}です 🙂", r'"a\n{}\n"', "?k={}&x=1", "\ud83d ({})."]
)
def test_a_key_of_a_known_shape_is_masked_wherever_it_stands(secret, frame):
    assert masked(frame.format(secret)) == frame.format(MASK)


@pytest.mark.parametrize(
    ("frame", "secret"),
    [
        ("export DB_PASSWORD={}\nnext", "correcthorse"),
        ("DB_PASS={}", "hunter22"),
        ('password = "{}"', "letmein"),
        ("  password: {}\n", "hunter2"),
        (r"{{\"client_secret\": \"{}\"}}", "a1b2c3d4e5f6a7b8"),
        ("aws_secret_access_key = {}", "wJa4rXUtnFEMI/K7MDENG/bPx2fiCY" + noise(10)),
        ("const apiKey = '{}';", noise(32, "0123456789abcdef")),
        ("GET /v1?access_token={}&page=2", noise(32, "0123456789abcdef")),
        ("curl -H 'Authorization: Bearer {}' x", "a1" + noise(30)),
        ("Authorization: Basic {}", "dXNlcjpwYXNzd29yZA=="),
        ("postgresql://app:{}@db:5432/x", "s3cr@t"),
        ("redis://:{}@cache", "opensesame"),
    ],
)
def test_a_value_is_masked_by_the_name_it_is_given(frame, secret):
    assert masked(frame.format(secret)) == frame.format(MASK)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\\n", "\n    12\t"])
def test_a_private_key_is_masked_and_its_lines_still_count(newline):
    lines = [noise(64), noise(64), noise(17) + "=="]
    edge = "-----{} RSA PRIVATE" + " KEY-----"
    text = newline.join([edge.format("BEGIN"), *lines, edge.format("END"), "after"])
    shown = masked(text)
    assert not any(line[:12] in shown for line in lines)
    assert shown.count("\n") == text.count("\n")
    assert shown.endswith(edge.format("END") + newline + "after")


@pytest.mark.parametrize(
    "text",
    [
        "token = get_token()",
        "token = base64.b64encode(raw)",
        "self.api_key = settings.openai_api_key2",
        "connect(user=user, password=password, token=refresh_token)",
        "login(password=args.pw1)",
        "password: string; secret: Uint8Array; token: CancellationToken",
        'api_key = os.environ["OPENAI_API_KEY"]',
        'API_KEY="${OPENAI_API_KEY}" PASSWORD=$DB_PASSWORD TOKEN=<your-token-here>',
        'eos_token = "end_of_sequence"; max_tokens=1000000; "token": "identifier"',
        "if password == expected1: pass",
        'key = "cache:user:12345:profile"; primary_key = "a1b2c3d4e5f6a7b8"',
        "task-runner-configuration-file sk-learn-is-not-a-key-at-all disk-" + noise(30),
        "commit 3fa9c2d1e07b3fa9c2d1e07b3fa9c2d1e07b3fa9, m3fa9c2d1e07b",
        "http://localhost:8080/users/me@example.com git@host:a/b postgres://u:${PW}@db",
        "Authorization: Bearer $TOKEN, as Bearer authentication-scheme says",
        'if text.startswith("-----BEGIN PRIVATE' + ' KEY-----"):\n    return parse(text)',
    ],
)
def test_ordinary_code_is_left_alone(text):
    assert masked(text) is text


def test_masking_twice_changes_nothing_more():
    once = masked(f'token="{SHAPED[0]}" password="letmein" https://u:{SHAPED[4]}@host')
    assert once.count(MASK) == 3 and masked(once) == once
