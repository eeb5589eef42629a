"""What a file loses when it is shown, and what it keeps."""

import pytest

from trimtab import formats, redaction
from trimtab.redaction import Redactor

KEY = "-----BEGIN RSA PRIVATE KEY-----\nhunter\n-----END RSA PRIVATE KEY-----"
INDENTED_KEY = KEY.replace("\n", "\n  ")

# Each holds the secret `hunter`, and a harmless 4711.
FILES = [
    ("yaml", "api_key:\n  - hunter1\n  - hunter2\nsize: 4711"),
    ("yaml", "api_key:\n- hunter1\n# the new one\n- hunter2\nsize: 4711"),
    ("yaml", "api_keys: [hunter1,\n  hunter2]\nsize: 4711"),
    ("yaml", "password:\n  hunter\nsize: 4711"),
    ("yaml", "password: one\n  hunter\nsize: 4711"),
    ("yaml", "password: >-\n  one\n\n  hunter\nsize: 4711"),
    ("yaml", "\ufeffpassword: hunter\r\nsize: 4711\r\n"),
    ("yaml", f"tls: |\n  {INDENTED_KEY}\nsize: 4711"),
    ("yaml", "production:\n  secret_key_base: hunter\n  size: 4711"),
    ("yaml", "credentials:\n  alice: hunter1\n  bob: {first: hunter2}\nsize: 4711"),
    ("yaml", "users:\n- password: hunter\n  size: 4711"),
    ("yaml", "env:\n- name: DB_PASSWORD\n  value: hunter\n- name: SIZE\n  value: 4711"),
    ("yaml", "args: ['--password', 'hunter']\nsize: 4711"),
    ("yaml", "# password: hunter1\n# api_key:\n#   - hunter2\nsize: 4711 # token: hunter3"),
    ("yaml", "inner: |\n  password:\n    hunter\nsize: 4711"),
    ("yaml", "url: postgres://app:hun@ter/hunter@db:4711/x"),
    ("yaml", "licence: hunter\nsize: 4711"),
    ("json", '{"size": 4711, "tokens": ["hunter1",\n"hunter2"]}'),
    ("json", '{"size": 4711,\n"password":\n"hunter1",\n"password": "hunter2"}'),
    ("json", '{"size": 4711, "inner": "{\\"password\\": \\"hunter\\"}"}'),
    ("toml", 'password = """\nhunter\n"""\napi_keys = [\n"hunter2",\n]\nsize = 4711'),
    ("hcl", 'password = <<EOT\nhunter\nEOT\nsecrets {\n  a = "hunter2"\n}\nsize = 4711\n'),
    ("xml", "<a><password>\nhunter\n</password>\n<size>4711</size></a>"),
    ("xml", '<a size="4711"><p name="db.password" value="hunter"/>\n<!-- <token>hunter2</token> --></a>'),
    ("xml", "<a><size>4711</size><p><name>db.password</name>\n<value>hunter</value></p></a>"),
    ("xml", '<a><size>4711</size><entry key="password">hunter</entry></a>'),
    ("properties", "db.password=one\\\nhunter\ndb.url=jdbc:mysql://db/x?password=hunter2&size=4711"),
    ("dotenv", 'export API_TOKEN="one\nhunter"\nDSN=app:hunter2@tcp(db:4711)/x'),
    ("ini", "[client]\npassword =\n  hunter\n[databases]\nx = host=db password=hunter2 port=4711"),
    ("postgresql", "ssl_passphrase_command = 'echo hunter'\nport = 4711"),
    ("postgresql", "archive_command = 'env PGPASSWORD=hunter push 4711'\nprimary_conninfo = 'password=''a hunter'''"),
    (
        "redis",
        "requirepass hunter1\nrequirepass hunter2\nuser bob on >hunter3\nsentinel auth-pass m hunter4\nport 4711",
    ),
]
ONLY_A_PARSER_SEES = [
    ("yaml", "shared: &it hunter\npassword: *it\nsize: 4711"),
    ("yaml", "shared: &it {a: hunter}\ncredentials: *it\nsize: 4711"),
    ("yaml", "env:\n- value: hunter\n  name: DB_PASSWORD\nsize: 4711"),
    ("yaml", "? password\n: hunter\nsize: 4711"),
    ("yaml", "api:\n  key: hunter\nsize: 4711"),
    ("json", '{"pass\\u0077ord": "hunter", "size": 4711}'),
    ("toml", 'size = 4711\n[secrets]\nstripe = "hunter"'),
]
OF_NO_FORMAT = [
    "db:4711:*:app:hunter\n",
    "mysql -uroot -phunter1 -P 4711\nredis-cli -a 'a hunter2' ping\ncurl -su x -u app:hunter3 x",
    "key: hunter0123456789abcdef0123456789abcdef\nsize: 4711",
    'host all all 10.0.0.0/8 ldap ldapbindpasswd="a hunter" \nhost all all all ldap ldapport=4711',
    "host all all 10.0.0.0/8 radius radiussecrets=hunter1,hunter2 radiusports=4711",
    "Server=db,4711;Pwd=a hunter;Encrypt=true",
    '"app" "hunter"\n; 4711',
    "CREATE USER a IDENTIFIED BY 'hunter';\nCREATE ROLE b PASSWORD 'hunter2';\nSELECT 4711;",
    "define('DB_PASSWORD', 'hunter');\n$config['secret'] = 'hunter2';\n$size = 4711;",
]


@pytest.mark.parametrize(("format", "text"), FILES + ONLY_A_PARSER_SEES)
def test_a_parsed_file_loses_its_secrets_and_nothing_else(format, text):
    shown = Redactor(names=["licence"]).parsed_file(text, formats.named(format))
    assert ("hunter" in shown, "4711" in shown) == (False, True), shown


@pytest.mark.parametrize("text", [text for _, text in FILES] + OF_NO_FORMAT)
def test_so_does_a_file_of_unknown_format(text):
    shown = Redactor(names=["licence"]).file(text, None)
    assert ("hunter" in shown, "4711" in shown) == (False, True), shown


@pytest.mark.parametrize("format", [None, formats.named("yaml")])
def test_status_gets_nothing_of_a_file_that_cannot_be_parsed(format):
    assert Redactor().parsed_file("a: [\nsize: 1", format) is None


@pytest.mark.parametrize("format", [None, formats.named("yaml")])
@pytest.mark.parametrize(
    "text",
    [
        "enableLocalhostAuthBypass: true\nipv6: true\n",
        "auth: true\nuse_token: 'off'\npassword: ''\nsecret: 0\nipv6: true\nworkers: 0\n",
        "password_file: /run/password\nurl: http://db:8080/a@b\ngit: ssh://git@host/x\n",
        "ca: |\n  -----BEGIN CERTIFICATE-----\n  abcd\n  -----END CERTIFICATE-----\n",
    ],
)
def test_what_is_no_secret_is_shown(format, text):
    assert Redactor().file(text, format) == text


def test_a_file_keeps_its_names_its_quotes_and_its_switches():
    text = 'password: password\ncredentials:\n  enabled: true\n  keys: ["a", b]\n'
    shown = 'password: ***\ncredentials:\n  enabled: true\n  keys: ["***", ***]\n'
    assert Redactor().file(text, formats.named("yaml")) == shown


@pytest.mark.parametrize(
    "name",
    [
        "requirepass",
        "masterauth",
        "DB_PASSWORD_OLD",
        "secret_key_base",
        "clientSecret",
        "APIKey",
        "api-keys.0",
        "ldapbindpasswd",
        "radiussecrets",
        "primary_conninfo",
        "tls-key-file-pass",
        "password2",
        "sshKey",
        "encryption.key",
    ],
)
def test_names_of_secrets(name):
    assert redaction.is_secret_name(name)


@pytest.mark.parametrize(
    "name",
    [
        "password_encryption",
        "default_password_lifetime",
        "key_buffer_size",
        "enableLocalhostAuthBypass",
        "proxy_pass",
        "secretName",
        "imagePullSecret",
        "outputsSecret",
        "max_tokens",
        "tokenizer",
        "validate_password.policy",
        "topologyKey",
        "key",
        "author",
    ],
)
def test_names_of_other_things(name):
    assert not redaction.is_secret_name(name)
