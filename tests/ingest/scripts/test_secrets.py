import pandas as pd
import pytest

from jobcast.ingest.scripts.secrets import redact_all


def redact(script):
    return redact_all(pd.Series([script]))[0]


@pytest.mark.parametrize(
    "template",
    [
        *("export API_TOKEN={}", "DB_PASSWORD='{} x'", 'AWS_SECRET_ACCESS_KEY="{}"', "PGPASSWORD={} psql"),
        *("run --password {} -v", "run --api-key={}", '{{"client_secret": "{}"}}', "setenv HF_TOKEN {}"),
        *("git clone https://ann:{}@example.org/r", "curl -H 'Authorization: Bearer {}'", "curl -u ann:{} x"),
        *(
            "sshpass -p {} ssh",
            "mysql -u ann -p{} db",
            "wandb login {}",
            "echo ghp_{}aaaaaaaaaaaaaaaaaaaaaaaaaa",
        ),
        "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
        "os.environ['API_KEY'] = '{}'",
    ],
)
def test_likely_secrets_are_redacted(template):
    redacted = redact(f"before\n{template.format('madeUp123')}\nafter")
    assert "madeUp123" not in redacted and "[redacted]" in redacted
    assert redacted.startswith("before\n") and redacted.endswith("\nafter") and redact(redacted) == redacted


@pytest.mark.parametrize(
    "line",
    [
        "run --max_tokens=512 --tokenizer bert",
        "TOKEN=$(cat ~/.t)",
        "mkdir -p out",
        "PWD=/w",
        "ssh -p 22 a@b",
        "bypass=1",
    ],
)
def test_ordinary_lines_stay(line):
    assert redact(line) == line
