# From the top of the repository:  docker build --file deploy/Dockerfile --tag louver .
FROM python:3.13-slim AS build
ARG EXTRAS=mysql,trino
WORKDIR /source
COPY . .
RUN python -m venv /opt/louver \
    && /opt/louver/bin/pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]"

FROM python:3.13-slim
RUN useradd --system --uid 10001 --user-group --home-dir /var/lib/louver louver \
    && install --directory --owner louver --group louver --mode 0700 /var/lib/louver
COPY --from=build /opt/louver /opt/louver
ENV PATH=/opt/louver/bin:$PATH \
    HOME=/var/lib/louver \
    LOUVER_POLICY=/etc/louver/louver.yaml \
    LOUVER_STATE=/var/lib/louver/state \
    LOUVER_STATE_FOLDER=/var/lib/louver/state
USER 10001:10001
VOLUME /var/lib/louver
EXPOSE 6543 8400
ENTRYPOINT ["louver"]
CMD ["serve", "--http", "0.0.0.0:8400", "--sql", "0.0.0.0:6543", \
     "--tls-cert", "/etc/louver-tls/tls.crt", "--tls-key", "/etc/louver-tls/tls.key"]
