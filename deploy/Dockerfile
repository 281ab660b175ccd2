# From the repository's root: docker build -f deploy/Dockerfile -t snbroker .
FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/snbroker && /opt/snbroker/bin/pip install --no-cache-dir /source
RUN NUMBA_CACHE_DIR=/var/cache/snbroker /opt/snbroker/bin/python /source/deploy/compile_kernels.py

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home snbroker
COPY --from=build /opt/snbroker /opt/snbroker
# On another kind of CPU the kernels are compiled again, and added here if the folder can be written.
COPY --from=build --chown=10001:10001 /var/cache/snbroker /var/cache/snbroker
ENV PATH=/opt/snbroker/bin:$PATH NUMBA_CACHE_DIR=/var/cache/snbroker
USER 10001
WORKDIR /home/snbroker
EXPOSE 9108
ENTRYPOINT ["snbroker"]
CMD ["run", "--config", "/etc/snbroker/config.yaml"]
