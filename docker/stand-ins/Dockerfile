# A stand-in for an official image: a conda-forge environment, and a script that honours what compose.yaml relies on.
ARG BASE
FROM ${BASE}
ARG PREFIX
ARG SERVER
# The programs have their folder written into them, so it keeps its path.
COPY environment ${PREFIX}
COPY ${SERVER}-entrypoint /usr/local/bin/entrypoint
RUN useradd --system server && install -d -o server -m 700 /data
ENV PATH=${PATH}:${PREFIX}/bin
USER server
VOLUME /data
ENTRYPOINT ["entrypoint"]
