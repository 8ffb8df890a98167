# One image for the JobManager, the TaskManagers and the `lastword` command. Flink is the one in the apache-flink package.

FROM python:3.11-slim-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev maven openjdk-17-jre-headless \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY flink-conf flink-conf
COPY lastword lastword
RUN python -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir --constraint requirements.lock .
RUN /opt/venv/bin/python -c "import shutil; from lastword.toolchain import jars; \
[shutil.copytree(jars(group)[0].parent, f'/opt/jars/{group}') for group in ('flink-kafka', 'flink-jdbc')]"

FROM python:3.11-slim-bookworm
RUN apt-get update && apt-get install -y --no-install-recommends curl openjdk-17-jre-headless \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/venv /opt/venv
COPY --from=build /opt/jars /opt/jars
# Kubernetes deployments expect Flink in /opt/flink, the user 9999 and this entry point.
RUN useradd --uid 9999 --create-home flink \
    && ln -s /opt/venv/lib/python3.11/site-packages/pyflink /opt/flink \
    && install -d -o flink -g flink /opt/flink/log /var/lib/lastword \
    && printf '#!/bin/sh\nexec "$@"\n' > /docker-entrypoint.sh && chmod 755 /docker-entrypoint.sh
COPY flink-conf /opt/flink/conf
COPY jobs /opt/lastword/jobs
COPY sql /opt/lastword/sql
COPY udfs /opt/lastword/udfs
ENV PATH=/opt/venv/bin:/opt/flink/bin:$PATH FLINK_CONF_DIR=/opt/flink/conf LASTWORD_JARS=/opt/jars
USER 9999
WORKDIR /opt/lastword
ENTRYPOINT ["/docker-entrypoint.sh"]
CMD ["lastword", "--help"]
