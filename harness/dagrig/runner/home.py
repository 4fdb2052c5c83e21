"""Airflow's private home: the environment that it must find when it is first imported. Imports no Airflow."""

import os
import sys
from base64 import urlsafe_b64encode
from json import dumps
from pathlib import Path

from dagrig.config import Settings
from dagrig.errors import DagrigError

BUNDLE = "dags-folder"
_USERS_OWN = ("AIRFLOW_", "_AIRFLOW_", "PG")
_DEFAULTS = {
    "core.load_examples": "False",
    "core.hostname_callable": "socket.gethostname",  # the default looks the name up on the network
    "database.load_default_connections": "False",
    "logging.colored_console_log": "False",
}


class Home:
    def __init__(self, settings: Settings, folder: Path) -> None:
        self.settings = settings
        self.folder = folder
        self.empty_folder = folder / "empty"
        self.database = folder / "airflow.db"
        self.database_url = f"sqlite:///{self.database}"
        self._environment = self._make_environment()
        self._users_own: dict[str, str] | None = None

    def enter(self) -> None:
        """Hide the user's settings. Call again after code that may have brought them back, such as a conftest."""
        hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith(_USERS_OWN)}
        if self._users_own is None:
            self._users_own = hidden | {name: os.environ[name] for name in self._environment if name in os.environ}
            self.empty_folder.mkdir(parents=True)
            for name in ("airflow.cfg", "webserver_config.py"):
                (self.folder / name).touch()
            settings = self.settings
            for folder in settings.dags, settings.plugins, settings.include, settings.dags.parent, settings.root:
                if str(folder) not in sys.path:
                    sys.path.append(str(folder))
        os.environ.update(self._environment)

    def expose_variables(self) -> None:
        """For test modules that import a DAG file themselves, before there is a database. `enter` undoes it."""
        os.environ.update({f"AIRFLOW_VAR_{key.upper()}": value for key, value in self.settings.variables.items()})

    def leave(self) -> None:
        for name in self._environment:
            os.environ.pop(name, None)
        os.environ.update(self._users_own or {})

    def _make_environment(self) -> dict[str, str]:
        key = urlsafe_b64encode(os.urandom(32)).decode()
        # dag.test() parses its bundle on every call. An empty one keeps other DAG files out of this run.
        bundle = {
            "name": BUNDLE,
            "classpath": "airflow.dag_processing.bundles.local.LocalDagBundle",
            "kwargs": {"path": str(self.empty_folder)},
        }
        fixed = {
            "core.dags_folder": str(self.settings.dags),
            "core.fernet_key": key,
            "database.sql_alchemy_conn": self.database_url,
            "dag_processor.dag_bundle_config_list": dumps([bundle]),
            "api_auth.jwt_secret": key,
            "email.email_backend": "dagrig.runner.notifications.hold_email",
            "secrets.backend": "",
            "workers.secrets_backend": "",
        }
        if taken := [option for option in self.settings.airflow if option.lower() in fixed]:
            raise DagrigError(f'[tool.dagrig.airflow] "{taken[0]}" is set by dagrig, to keep tests private. Remove it.')
        options = _DEFAULTS | {"core.plugins_folder": str(self.settings.plugins)} | dict(self.settings.airflow)
        return {
            **variables_for(options),
            **self.settings.env,
            **variables_for(fixed),
            "AIRFLOW_HOME": str(self.folder),
            "AIRFLOW_CONFIG": str(self.folder / "airflow.cfg"),
        }


def variables_for(options: dict[str, str]) -> dict[str, str]:
    variables = {}
    for option, value in options.items():
        section, _, key = option.rpartition(".")
        variables[f"AIRFLOW__{section.replace('.', '_')}__{key}".upper()] = value
    return variables
