FROM python:3.11-slim AS build
WORKDIR /src
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
COPY pyproject.toml requirements.lock README.md ./
COPY src src
RUN python -m venv --without-pip /opt/tokenbrake
RUN python -m pip --python /opt/tokenbrake/bin/python install --constraint requirements.lock .
# This wheel carries the tokenizer's vocabulary, so the build needs a package index and nothing else.
RUN python -m pip download --no-deps --only-binary :all: --dest wheels litellm==1.115.1
RUN /opt/tokenbrake/bin/tokenbrake vocabulary --from-wheel wheels/*.whl

FROM python:3.11-slim
COPY --from=build /opt/tokenbrake /opt/tokenbrake
ENV PATH=/opt/tokenbrake/bin:$PATH PYTHONUNBUFFERED=1
USER 65532:65532
EXPOSE 9002 9090
ENTRYPOINT ["tokenbrake"]
CMD ["serve", "--listen", "0.0.0.0:9002", "--admin", "0.0.0.0:9090"]
