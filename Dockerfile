# An image that serves a LangGraph project: the examples, or yours with
#   docker build --build-context project=../my-agent -t my-agent .
# For a project that has Python graphs, add --build-arg RUNTIME=python, and PYTHON_VERSION if it needs another.

ARG RUNTIME=javascript
ARG PYTHON_VERSION=3.12

FROM node:24-slim AS javascript

# The gateway is a Node program in either case.
FROM python:${PYTHON_VERSION}-slim AS python
COPY --from=javascript /usr/local/bin/node /usr/local/bin/
COPY --from=javascript /usr/local/lib/node_modules/npm /usr/local/lib/node_modules/npm
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm

FROM javascript AS package
WORKDIR /threadwire
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . ./
RUN npm run build && npm pack --ignore-scripts --silent && mv threadwire-*.tgz threadwire.tgz

# A build context named "project" takes the place of this stage.
FROM scratch AS project
COPY examples/ ./
COPY k8s/examples.package.json ./package.json

FROM ${RUNTIME} AS install
WORKDIR /app
COPY --from=package /threadwire/threadwire.tgz /threadwire/scripts/install-project.mjs /tools/
COPY --from=project / ./
# This stage is not shipped, so the env files that the script deletes are in no layer of the image.
RUN node /tools/install-project.mjs /tools/threadwire.tgz

FROM ${RUNTIME}
# COPY gives the user only the folders that it makes, and the SQLite file needs this one.
COPY --from=install --chown=1000:1000 /app /app
WORKDIR /app
ENV NODE_ENV=production THREADWIRE_HOST=0.0.0.0
# A user by number, so that Kubernetes can tell that it is not root.
USER 1000:1000
EXPOSE 8787
ENTRYPOINT ["node", "node_modules/.bin/threadwire"]
CMD ["serve"]
