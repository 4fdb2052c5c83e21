"""Roles and settings, which lie outside every database: noted, and put back."""

from dataclasses import dataclass
from typing import Any

from dagrig.backends.server import Server
from dagrig.services.postgres.sessions import LOGIN, Session
from dagrig.services.postgres.sql import listed, literal, quoted

_FLAGS = {
    "rolsuper": "SUPERUSER",
    "rolinherit": "INHERIT",
    "rolcreaterole": "CREATEROLE",
    "rolcreatedb": "CREATEDB",
    "rolcanlogin": "LOGIN",
    "rolreplication": "REPLICATION",
    "rolbypassrls": "BYPASSRLS",
}
_OPTIONS = " || ".join(f"CASE WHEN {column} THEN ' {word}' ELSE ' NO{word}' END" for column, word in _FLAGS.items())
_READ = f"""SELECT
    (SELECT json_object_agg(rolname, {_OPTIONS} || format(' CONNECTION LIMIT %s PASSWORD %L VALID UNTIL %L',
        rolconnlimit, rolpassword, coalesce(rolvaliduntil, 'infinity'))) FROM pg_authid WHERE rolname !~ '^pg_'),
    ARRAY(SELECT format('%s TO %s', roleid::regrole, member::regrole) FROM pg_auth_members ORDER BY 1),
    (SELECT json_agg(json_build_array(datname, rolname, setconfig) ORDER BY datname, rolname) FROM pg_db_role_setting
        LEFT JOIN pg_database d ON d.oid = setdatabase LEFT JOIN pg_authid r ON r.oid = setrole),
    ARRAY(SELECT spcname FROM pg_tablespace),
    ARRAY(SELECT entry FROM regexp_split_to_table(pg_read_file('postgresql.auto.conf'), chr(10)) AS entry
        WHERE entry ~ '^[^#]')"""


@dataclass(frozen=True)
class SharedState:
    roles: dict[str, str]  # the options that create each
    memberships: list[str]
    settings: list[list[Any]] | None  # from ALTER DATABASE and ALTER ROLE
    tablespaces: list[str]
    system: list[str]  # from ALTER SYSTEM

    @classmethod
    def read(cls, session: Session) -> "SharedState":
        return cls(*session.run(_READ)[0])

    def without_additions(self, server: Server) -> "SharedState":
        """What a used server must have had when it was new."""
        roles = {LOGIN: self.roles[LOGIN], server.login: self.roles[LOGIN]}
        built_in = [grant for grant in self.memberships if grant.endswith(" TO pg_monitor")]
        return SharedState(roles, built_in, None, ["pg_default", "pg_global"], [])

    def restore(self, session: Session) -> None:
        """The databases must be back already, as a role that owns anything cannot be dropped."""
        now = SharedState.read(session)
        if now == self:
            return
        for name in set(now.tablespaces) - set(self.tablespaces):
            session.run(f"DROP TABLESPACE {quoted(name)}")
        if extra := now.roles.keys() - self.roles.keys():
            session.run(f"REASSIGN OWNED BY {listed(extra)} TO {LOGIN}; DROP OWNED BY {listed(extra)}")
            session.run(f"DROP ROLE {listed(extra)}")
        for name, options in self.roles.items():
            if now.roles.get(name) != options:
                session.run(f"{'ALTER' if name in now.roles else 'CREATE'} ROLE {quoted(name)} {options}")
        if now.memberships != self.memberships:
            self._restore_memberships(session)
        if now.settings != self.settings:
            self._restore_settings(session)
        if now.system != self.system:
            session.run("ALTER SYSTEM RESET ALL")
            for entry in self.system:
                session.run(f"ALTER SYSTEM SET {entry}")
            _reload(session)

    def _restore_memberships(self, session: Session) -> None:
        now = SharedState.read(session).memberships
        for grant in set(now) - set(self.memberships):
            session.run(f"REVOKE {grant.replace(' TO ', ' FROM ', 1)} CASCADE")
        for grant in set(self.memberships) - set(now):
            session.run(f"GRANT {grant}")

    def _restore_settings(self, session: Session) -> None:
        # Straight into the catalog: ALTER ... SET would need each list-valued setting parsed and quoted again.
        session.run("DELETE FROM pg_db_role_setting")
        for database, role, values in self.settings or ():
            session.run(
                f"""INSERT INTO pg_db_role_setting VALUES (
                coalesce((SELECT oid FROM pg_database WHERE datname = {literal(database)}), 0),
                coalesce((SELECT oid FROM pg_authid WHERE rolname = {literal(role)}), 0), {literal(values)})"""
            )


def _reload(session: Session) -> None:
    """The postmaster reloads first and then tells each session, so once this one has, new ones see the change."""
    before = session.value("SELECT pg_conf_load_time()")
    session.run("SELECT pg_reload_conf()")
    while session.value("SELECT pg_conf_load_time()") == before:
        session.run("SELECT pg_sleep(0.001)")
