"""The programs that dagrig knows."""

POSTGRES_PROGRAMS = (
    *("psql", "pg_dump", "pg_dumpall", "pg_restore", "pg_isready", "createdb", "dropdb", "vacuumdb", "pgbench"),
)
_UNHELD = (
    "ssh scp sftp nc ncat netcat socat telnet ftp lftp ping dig nslookup mysql mariadb mysqldump mongo mongosh "
    "mongoimport mongoexport mongodump mongorestore redis-cli sqlcmd sqlplus kcat docker podman kubectl helm aws az "
    "gcloud gsutil bq sendmail mail mailx"
)
NETWORK_PROGRAMS = (*POSTGRES_PROGRAMS, *_UNHELD.split())
WITH_STAND_INS = (*NETWORK_PROGRAMS, "curl", "wget", "sleep", "date", "touch", "find", "ls", "stat", "tar", "zip")
