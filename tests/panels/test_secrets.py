"""Secrets reach neither the model nor the journal."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paneldeck.panels.sources.secrets.masking import Secrets
from paneldeck.panels.sources.secrets.secret_files import secrets_in
from tests.loopback import call
from tests.rig import git, stored_text, write

SECRET, TOKEN = "hunter2-Zq81xLmv0PaQ", "ghp_" + "A1b2" * 9
ENV = f"DEBUG=true\nPORT=8080\nDB_PASSWORD={SECRET}\n"


def placeholders(text):
    return set(re.findall(r"\[secret:\w+\]", text))


def test_every_route_is_masked_with_one_stable_placeholder(start, repository):
    write(repository / ".env", ENV)
    git(repository, "add", ".env")
    rig = start()
    results = [
        rig.tool("open_file", path=".env"),
        rig.tool("search", pattern="PASSWORD"),
        rig.tool("git", command="diff", args="--staged"),
        rig.tool("run_command", command="cat .env"),
        rig.tool("run_command", command="cat .env; sleep 600", background=True),
        rig.do("!cat .env"),
        start().tool("open_file", path=".env"),
    ]
    assert all(placeholders(result) == placeholders(results[0]) != set() for result in results)
    assert "DEBUG=true" in results[0]
    assert "8080" in results[0]
    write(repository / ".env", ENV + "API_TOKEN=second-secret-value\n")
    rig.do("Again.")
    rig.do("/clean")
    everything = stored_text() + "".join(seen.text for seen in rig.server.requests)
    assert "API_TOKEN" in everything
    assert SECRET not in everything
    assert "second-secret" not in everything


def test_known_shapes_and_key_files_are_masked_anywhere(rig, project):
    body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7"
    write(project / "notes.txt", f"token {TOKEN}\n-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----\n")
    result = rig.tool("open_file", path="notes.txt")
    assert TOKEN not in result
    assert body not in result
    assert len(placeholders(result)) == 2


@pytest.mark.parametrize("padding", range(5_935, 5_960, 6))
def test_masking_comes_before_truncating(rig, project, padding):
    write(project / ".env", ENV)
    write(project / "long", "x" * padding + " " + SECRET + " " + "y" * 20_000)
    assert "hunt" not in rig.tool("run_command", command="cat long")


def test_a_placeholder_is_never_written_in_place_of_the_secret(rig, project):
    write(project / ".env", ENV)
    (mask,) = placeholders(rig.tool("open_file", path=".env"))
    rig.turn(
        call("edit_file", path=".env", old_text=f"8080\nDB_PASSWORD={mask}", new_text=f"9090\nDB_PASSWORD={mask}"),
        call("write_file", path=".env", content=f"DB_PASSWORD={mask}\nNEW=1\n"),
    )
    assert (project / ".env").read_text() == f"DB_PASSWORD={SECRET}\nNEW=1\n"
    assert "stands for a secret" in rig.tool("write_file", path="copy", content=mask)
    assert not (project / "copy").exists()
    assert SECRET not in rig.do("/diff") + stored_text()


def test_the_person_can_allow_a_file(rig, project):
    write(project / ".env", ENV)
    rig.do("/allow .env")
    assert SECRET in rig.tool("open_file", path=".env")


def test_awkward_spellings_are_masked_and_identifiers_are_not(rig, project):
    write(
        project / ".env", 'A=mysql://u:pa@ss99word@db/x\nB=redis://u:Tr0ub%263@db\nC={"client_secret":"zzTopSecret"}\n'
    )
    write(
        project / "app.py",
        "a = 'Tr0ub&3', 'zzTopSecret'\nOLD_API_KEY=9f8e7d6c5b4a3zz\nAPI_KEY = getApiKeyFromEnvV2()\n",
    )
    result = rig.tool("run_command", command="cat .env app.py")
    assert not any(secret in result for secret in ("ss99word", "Tr0ub", "zzTop", "9f8e7d"))
    assert "getApiKeyFromEnvV2" in result


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_a_secret_is_learnt_whatever_ends_the_files_lines(rig, project, ending):
    (project / ".env").write_bytes(ENV.replace("\n", ending).encode())
    write(project / "log", f"connecting with {SECRET}")
    assert "connecting with [secret:" in rig.tool("run_command", command="cat log")


RANDOM = "q7Zp2Lm9Xv4Rt8Kw1"


def masker(project, env=""):
    write(project / ".env", env)
    secrets = Secrets(project, b"salt")
    secrets.learn_project()
    return secrets


@pytest.mark.parametrize(
    "setting",
    [
        "AUTH_MODE=session",
        "JWT_TOKEN_TYPE=Bearer",
        "KEYCLOAK_REALM=master",
        "API_KEY_HEADER=X-Api-Key",
        "SORT_KEY=created_at",
        "AUTH_BACKEND=DefaultAuthBackendClass",
        "DB_PASSWORD=myapp",
        "API_KEY=your-api-key-here",
    ],
)
def test_an_ordinary_word_in_an_env_file_leaves_other_text_alone(project, setting):
    source = f"value = settings.get({setting.partition('=')[2]!r})"
    assert masker(project, f"{setting}\nURL=postgres://myapp:myapp@db/x\n").mask(source) == source


def test_a_password_that_is_a_word_is_masked_after_its_name(project):
    secrets = masker(project, env := "DB_PASSWORD=sunshine\nURL=redis://app:moonlight@db\n")
    masked = secrets.mask(f'{env}"DB_PASSWORD": "sunshine"')
    assert "sunshine" not in masked
    assert "moonlight" not in masked
    assert secrets.mask("sunshine and moonlight") == "sunshine and moonlight"


@pytest.mark.parametrize(
    "line",
    [
        'API_TOKEN    = "{}"',
        'API_TOKEN: Final[str] = "{}"',
        "api_token = '{}'",
        'const clientSecret: string = "{}";',
        'apiKey := "{}"',
        "'password' => '{}',",
        "  db_password: {}",
        'config["secret_key"] = b"{}"',
    ],
)
def test_a_random_value_is_masked_however_it_is_assigned(project, line):
    assert RANDOM not in masker(project).mask("é " + line.format(RANDOM))


@pytest.mark.parametrize("name", ["cache_key", "NextToken", "PUBLIC_KEY", "token_id", "sha"])
def test_a_random_value_under_a_harmless_name_stays(project, name):
    assert RANDOM in masker(project).mask(f'{name} = "{RANDOM}"')


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("git", {"command": "diff"}),
        ("git", {"command": "log", "args": "-p"}),
        ("git", {"command": "show", "args": "HEAD:sub/.env"}),
        ("run_command", {"command": "git diff -U0"}),
        ("run_command", {"command": "git show HEAD:sub/.env"}),
    ],
)
def test_an_old_value_in_git_is_masked(start, repository, tool, arguments):
    write(repository / "sub/.env", "DB_PASSWORD=old-Zebra-Lamp\r\nMAIL_PASSWORD=sunshine\r\n")
    git(repository, "add", ".")
    git(repository, "commit", "-m", "Oops")
    write(repository / "sub/.env", ENV)
    result = start().tool(tool, **arguments)
    assert "DB_PASSWORD=[secret:" in result
    assert not re.search("Zebra|sunshine", result + stored_text())


def test_a_large_secret_file_is_learnt_and_one_past_the_limit_is_named(rig, project):
    write(project / "secrets.json", json.dumps({f"key_{n}": f"{n:x}Zq{n * 7919}xL{n}mv0PaQ" for n in range(40_000)}))
    write(project / "huge.env", f"DB_PASSWORD={SECRET}\n" + "# filler\n" * 2_000_000)
    assert "39999mv0" not in rig.tool("run_command", command="tail -c 40 secrets.json | cut -d: -f2")
    assert "huge.env is 18,000,033 bytes" in rig.notices
    assert "masked only where" in rig.notices
    assert SECRET not in rig.tool("search", pattern="DB_PASSWORD")


@pytest.mark.parametrize("form", ["echo DB_PASSWORD={} > .env", "sed -i.bak 's/=.*/={escaped}/' .env"])
def test_a_command_with_a_placeholder_is_refused_and_the_model_was_told_what_one_is(rig, project, form):
    write(project / ".env", ENV)
    rig.do("Hello.")
    assert "stands for a secret" not in rig.sent.text
    (mask,) = placeholders(rig.tool("open_file", path=".env"))
    assert rig.sent.text.count("stands for a secret") == 1
    assert rig.sent.extends(rig.server.requests[0])
    command = form.format(mask, escaped=re.escape(mask))
    assert "Nothing was done" in rig.tool("run_command", command=command)
    assert "Nothing was done" in rig.tool("callback", name="later", command=command)
    assert (project / ".env").read_text() == ENV


def test_a_search_finds_a_secret_by_its_placeholder_or_its_value(rig, project):
    write(project / ".env", ENV)
    write(project / "leak.py", f"connect('{SECRET}')\n")
    (mask,) = placeholders(rig.tool("open_file", path=".env"))
    for found in (
        rig.tool("search", pattern=mask),
        rig.tool("search", pattern=re.escape(mask)),
        rig.do(f"/search {SECRET}"),
    ):
        assert "2 matching lines" in found
        assert "leak.py" in found


def test_no_slash_command_passes_a_secret_on(start, repository):
    write(repository / ".env", ENV)
    rig = start()
    long = "x" * 288
    forms = ["/todo", "/note", "/log", f"/timer 500 {long}", "/memory m", "/tree describe calc.py", "/tree filter"]
    forms += ["/search", "/find", "/git log -S", "/callback c *.py echo > said", "!echo", "/open", "/compact"]
    for form in forms:
        rig.do(f"{form} {SECRET}")
    rig.do("Hello.")
    assert SECRET[:9] not in stored_text() + "".join(seen.text for seen in rig.server.requests)
    rig.close()
    start(resume=True).tool("write_file", path="new.py", content="")
    assert (repository / "said").read_text() == f"{SECRET}\n"


PIECES = [
    SECRET,
    TOKEN,
    RANDOM,
    "sunshine",
    "api_token",
    "MAIL_PASSWORD",
    " = ",
    '"',
    "\n",
    "é",
    "[secret:",
    "--- a/.env\n+++ ",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=12).map("".join))
def test_masking_hides_keeps_the_lines_and_can_be_taken_back(project, text):
    secrets = masker(project, f"{ENV}MAIL_PASSWORD=sunshine\n")
    masked = secrets.mask(text)
    assert SECRET not in masked
    assert masked.count("\n") == text.count("\n")
    assert secrets.unmask(masked, text) == text == secrets.unmask(secrets.mask(masked), text)


@given(st.sampled_from([".env", "secrets.json", ".netrc", ".pgpass", "a.key"]), st.text("aZ9_=:\"' \n\r#@/\\KEYPASS"))
def test_any_secret_file_can_be_read(name, text):
    assert all(secret.value and "\n" not in secret.value for secret in secrets_in(name, text))


@pytest.mark.parametrize("spelling", ["[secret:…]", "[secret:...]", "[secret:1234567]", "[secret:xxxxxxxx]"])
def test_a_misspelt_placeholder_never_lands_on_the_value(rig, project, spelling):
    write(project / ".env", ENV)
    rig.tool("open_file", path=".env")
    assert "no secret" in rig.tool("write_file", path=".env", content=f"DB_PASSWORD={spelling}\n")
    assert "Nothing was done" in rig.tool("run_command", command=f"echo 'DB_PASSWORD={spelling}' > .env")
    assert (project / ".env").read_text() == ENV
    assert "Wrote" in rig.tool("write_file", path="notes.md", content=f"Secrets look like {spelling}.")


def test_a_secret_that_an_edit_has_removed_can_be_put_back(rig, project):
    write(project / ".env", ENV)
    (placeholder,) = placeholders(rig.tool("open_file", path=".env"))
    line = f"DB_PASSWORD={placeholder}\n"
    assert f"This removed {placeholder}" in rig.tool("edit_file", path=".env", old_text=line, new_text="")
    rig.tool("edit_file", path=".env", old_text="DEBUG", new_text=f"{line}DEBUG")
    assert (project / ".env").read_text().startswith(f"DB_PASSWORD={SECRET}\nDEBUG")


@pytest.mark.parametrize("command", ["diff --word-diff", "grep DB_ HEAD", "diff | grep DB_", "log -p | grep DB_"])
def test_an_old_value_is_masked_where_git_prints_no_header(start, repository, command):
    write(repository / ".env", "DB_PASSWORD=Maple!77tree\n")
    git(repository, "add", ".env")
    git(repository, "commit", "-qm", "Env")
    write(repository / ".env", ENV)
    result = start().tool("run_command", command=f"git {command}")
    assert "DB_PASSWORD" in result
    assert "77tree" not in result


@pytest.mark.parametrize(
    ("name", "data"),
    [
        (".env", b'DB="Server=db;User Id=sa;Password=Wint3r!Rain;"'),
        (".env", b"set DB_PASSWORD=Wint3r!Rain"),
        (".env~", b"DB_PASSWORD=Wint3r!Rain"),
        (".env", "# Zugänge für die Datenbank\nDB_PASSWORD=GrüWint3r!Rain".encode("cp1252")),
    ],
)
def test_the_ways_that_people_write_a_password(start, project, name, data):
    (project / name).write_bytes(data + b"\n")
    result = start().tool("run_command", command=f"cat {name}")
    assert placeholders(result)
    assert "t3r!Rain" not in result
