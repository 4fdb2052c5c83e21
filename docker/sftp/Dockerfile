# OpenSSH, serving /srv/sftp as "/", and nothing else.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
COPY home.c /
RUN gcc -O2 -Wall -Werror -shared -fPIC -o /home.so /home.c

FROM ${BASE}
RUN apt-get update && apt-get install -y --no-install-recommends openssh-server \
    && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_* \
    && mkdir -p /run/sshd /srv/sftp
COPY --from=build /home.so /usr/local/lib/
COPY sshd_config /etc/ssh/
COPY start set-logins /usr/local/bin/
RUN chmod 755 /usr/local/bin/start /usr/local/bin/set-logins
EXPOSE 22
CMD ["start"]
