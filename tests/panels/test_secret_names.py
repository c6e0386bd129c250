"""A secret is masked by itself, also when its name holds a colon or a URL."""

import pytest

from paneldeck.panels.sources.secrets.masking import PLACEHOLDER, Secrets
from tests.rig import stored_text, write

TOKEN = "3f2b8c1e-9a4d-4e7b-b6c5-0d1e2f3a4b5c"
PASSWORD = "Walnut-Harbour-Kite"  # only its name gives it away


def masked(project, file_name, content, text):
    write(project / file_name, f"{content}\n")
    secrets = Secrets(project, b"salt")
    secrets.learn_project()
    return secrets.mask(text)


def test_an_npm_token_that_is_cut_from_its_line_does_not_reach_the_model(rig, project):
    write(project / ".npmrc", f"//registry.npmjs.org/:_authToken={TOKEN}\n")
    shown = rig.tool("run_command", command="cut -d= -f2 .npmrc")
    assert PLACEHOLDER.search(shown)
    assert TOKEN not in "".join(request.text for request in rig.server.requests)
    assert TOKEN not in stored_text()


@pytest.mark.parametrize("value", [TOKEN, PASSWORD, "dXNlcjpwYXNzMQ=="])
@pytest.mark.parametrize(
    ("file_name", "line"),
    [
        (".npmrc", "//registry.npmjs.org/:_authToken=VALUE"),
        (".npmrc", '//npm.test:4873/~team/%40scope/:_authToken = "VALUE"'),
        (".npmrc", "//npm.test:4873:_authToken=VALUE"),
        (".npmrc", "https://npm.test/:_password=VALUE"),
        (".npmrc", "; //npm.test/:_auth=VALUE"),
        (".npmrc", "@scope:_authToken=VALUE"),
        (".yarnrc", '"//npm.test/:_authToken" "VALUE"'),
        (".yarnrc", "_authToken VALUE"),
        (".yarnrc.yml", 'npmRegistries:\n  "https://npm.test":\n    npmAuthToken: VALUE'),
        (".pypirc", "[pypi]\nrepository = https://pypi.test/\npassword = VALUE"),
        (".pypirc", "[pypi]\npassword:VALUE"),
        (".env", "Database:Password=VALUE"),
        ("secrets.yml", "database:password: VALUE"),
        ("secrets.json", '{"Name": "shop", "Database:Password": "VALUE"}'),
    ],
)
def test_the_bare_value_is_masked(project, file_name, line, value):
    assert PLACEHOLDER.fullmatch(masked(project, file_name, line.replace("VALUE", value), value))


def test_a_password_after_a_colon_may_hold_an_equals_sign(project):
    assert PLACEHOLDER.fullmatch(masked(project, ".pypirc", "password:Walnut=Kite", "Walnut=Kite"))


def test_the_registry_and_the_name_stay_readable(project):
    line = f"//registry.npmjs.org/:_authToken={TOKEN}"
    assert PLACEHOLDER.sub("", masked(project, ".npmrc", line, line)) == "//registry.npmjs.org/:_authToken="


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        (".npmrc", "@scope:registry=https://npm.test/"),
        (".npmrc", "//npm.test/:_authToken=${NPM_TOKEN}"),
        (".npmrc", "//auth.npm.test/:always-auth=true\n//auth.npm.test/:username=alice-smith-jones"),
        (".yarnrc", '# token for the registry\n"@scope:registry" "https://npm.test/"'),
        (".yarnrc.yml", "nodeLinker: node-modules\nyarnPath: .yarn/releases/yarn-4.1.0.cjs\nnpmAlwaysAuth: true"),
    ],
)
def test_other_settings_are_left_alone(project, file_name, content):
    assert masked(project, file_name, content, content) == content
