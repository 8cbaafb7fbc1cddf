import time
from pathlib import Path

import pandas as pd
import pytest

from jobcast.ingest.scripts.named_secrets import MAX_JUDGED_NAMES
from jobcast.ingest.scripts.secrets import redact_all

FIXTURES = Path(__file__).parents[2] / "fixtures" / "scripts"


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
        *("GITHUB_TOKEN_CI={}", "PASSWORD_DB={}", "DB_PASS={}", "MYSQL_PWD={}", "apiKey: {}", "  pass: {}"),
        *(
            "WANDB_KEY={}",
            "# my password: {}",
            "sbatch --export=ALL,OUT=/w,HF_TOKEN={}",
            ": ${{DB_PASS:-{}}}",
        ),
        *(
            "run --token \\\n  {}",
            "aws configure set aws_secret_access_key {}",
            "machine a login ann password {}",
        ),
        *(
            "wandb login --relogin --host https://w.example.org {}",
            "wandb.login(key='{}')",
            "ngrok authtoken {}",
        ),
        *(
            "lftp -u ann,{} h",
            "lftp -e ls -u 'ann,{}' h",
            "lftp -c 'open -u ann,{} h'",
            "ftp -n h\nuser ann {}",
        ),
        *(
            "smbclient //h/s -U ann%{}",
            "redis-cli -h h -a {} ping",
            "mongosh -u ann -p {}",
            "zip -P {} a.zip a",
        ),
        *(
            "7z x -p{} a.7z",
            "openssl enc -d -pass pass:{}",
            "sqlplus -s ann/{}@db",
            "curl -s \\\n -su ann:{} x",
        ),
        *("echo {} | kinit ann", "echo '{}' | docker login -u ann --password-stdin", "docker login -p {} h"),
        *(
            "curl -H 'X-API-Key: {}' x",
            "wget https://example.org/f?access_token={}",
            "ncftpget -u ann -p {} h",
        ),
        "curl https://api.telegram.org/bot1:{}/sendMessage",
        "curl https://discordapp.com/api/webhooks/1/{}",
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
        "run --instance_token sks --filter-pass=PASS",
        *(
            "run --eos_token '</s>' --pad-token PAD --mask_token=[MASK]",
            "run --token 512 --tokens_per_batch 9",
        ),
        *("run --token-pattern words --token_dropout 0.1 --token_embedding glove", "TOKEN_TYPE=char"),
        *(
            "TOKEN_FILE=secrets/hf.txt",
            "run --password-file pw.txt",
            "SECRET_DIR=keys",
            "PRIVATE_KEY=~/.ssh/id",
        ),
        *("GOOGLE_APPLICATION_CREDENTIALS=/home/ann/c.json", "USE_TOKEN=1", "run --use_auth_token True"),
        *("run --token --verbose", "docker login --password-stdin h", "API_KEY=<your-key>", "KEY=sample_12"),
        *(
            "run --low_pass 0.08 --high-pass=2000 --pass 2 --two-pass basic",
            "PASS=3",
            "run --pass_filter q20",
        ),
        *("# first pass: align the reads", "echo Pass: done", "# needs no password: it uses keys"),
        *(
            "run -B /etc/passwd:/etc/passwd:ro",
            'read -p "Password: " p',
            "sort --key=2",
            "ssh -o HostKeyAlias=a",
        ),
        *("token = os.environ['T']", "login(token=args.token)", "if token == word:", "wandb login --relogin"),
        *("wandb login $KEY", "lftp -u ann,$P h", "lftp -u ann h", "mysql db <a && mkdir -pv out"),
        *(
            "run sk-learn-baseline-with-scaling",
            "apptainer pull docker://ubuntu:22.04@sha256:abc",
            "zip -r a b",
        ),
        "git checkout 0123456789abcdef0123456789abcdef01234567",
    ],
)
def test_ordinary_lines_stay(line):
    assert redact(line) == line


@pytest.mark.parametrize(
    "template",
    [
        *(
            "SERVICE_KEY={}",
            "run --key {}",
            "GH_PAT={}",
            "MY_AUTH='{}'",
            "curl https://example.org/a?b=1&key={}",
        ),
        *(
            "git clone https://{}@example.org/r",
            "curl https://hc-ping.com/{}",
            "wget 'https://h/f?sv=1&sig={}'",
        ),
        *(
            "curl https://example.org/hooks/{}",
            "curl https://a.webhook.office.com/webhookb2/{}",
            "TOKEN_ID={}",
        ),
    ],
)
def test_a_random_value_is_redacted_after_a_weaker_sign(template):
    assert "0123" not in redact(template.format("0123456789abcdef" * 2))


def test_a_password_may_be_a_number():
    assert redact("PASSWORD=1234 DB_PASS=1234") == "PASSWORD=[redacted] DB_PASS=[redacted]"


def test_a_script_with_harmless_tokens_and_passes_is_unchanged():
    script = (FIXTURES / "s-harmless.sh").read_text()
    assert redact(script) == script


def test_keys_logins_and_webhooks_are_redacted():
    redacted = redact((FIXTURES / "s-missed.sh").read_text())
    assert redacted.count("[redacted]") == 5
    assert "invented" not in redacted
    assert "abcdef" not in redacted


@pytest.mark.parametrize(
    "piece",
    [
        "a",
        "key",
        "token ",
        "a_token=/x/",
        "pass:",
        'key="',
        "curl -u a:b ",
        "docker login ",
        "echo a ",
        "sk-",
        "sshpass -p a mysql ",
        f"eyJ-AKIA{'X' * 16}-",
    ],
)
def test_a_long_line_takes_time_in_proportion(piece):
    began = time.process_time()
    redact(f"kinit :// key {piece * (200_000 // len(piece))}")
    assert time.process_time() - began < 3


@pytest.mark.parametrize("line", ["FASTQ_PASS=run1/fastq_pass", 'train --split_token ","'])
def test_reads_that_passed_a_filter_and_separators_are_no_secrets(line):
    assert redact(line) == line


@pytest.mark.parametrize("command", ["curl --oauth2-bearer", "iinit"])
def test_a_bearer_token_and_an_irods_password_are_redacted(command):
    assert redact(f"{command} madeUp123") == f"{command} [redacted]"


def test_beyond_the_names_that_are_judged_every_named_value_is_redacted():
    harmless = "run --max_tokens 5\n"
    rest = harmless + "API_KEY=madeUp123 run --password 'made up' ${DB_PASS:-madeUp}\nend\n"
    assert redact(harmless * MAX_JUDGED_NAMES + rest).removeprefix(harmless * MAX_JUDGED_NAMES) == (
        "run --max_tokens [redacted]\nAPI_KEY=[redacted] run --password [redacted] ${DB_PASS:-[redacted]\nend\n"
    )


def test_a_secret_is_found_wherever_a_search_ends():
    found = {redact(" " * place + "credentials=madeUp123").strip() for place in range(4_080, 4_115)}
    assert found == {"credentials=[redacted]"}
