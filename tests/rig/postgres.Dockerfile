# Debian's PostgreSQL, started as the official image is by the variables that deploy/compose.yaml sets.
ARG BASE
FROM ${BASE}
RUN apt-get update && apt-get install -y --no-install-recommends postgresql \
    && install -d -o postgres /var/lib/postgresql/data
ENV PATH=/usr/lib/postgresql/15/bin:$PATH PGDATA=/var/lib/postgresql/data
USER postgres
CMD test -e $PGDATA/PG_VERSION || { \
        initdb -U postgres -A scram-sha-256 --pwfile $POSTGRES_PASSWORD_FILE \
        && echo 'host all all all scram-sha-256' >>$PGDATA/pg_hba.conf; \
    } && exec postgres -h '*'
