# An image that serves a LangGraph project: the examples, or yours with
#   docker build --build-context project=../my-agent -t my-agent .

FROM node:24-slim AS package
WORKDIR /threadwire
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . ./
RUN npm run build && npm pack --ignore-scripts --silent && mv threadwire-*.tgz threadwire.tgz

# A build context named "project" takes the place of this stage.
FROM scratch AS project
COPY examples/ ./
COPY k8s/examples.package.json ./package.json

FROM node:24-slim AS install
WORKDIR /app
COPY --from=package /threadwire/threadwire.tgz ../
COPY --from=project / ./
# This stage is not shipped, so what is removed here is in no layer of the image.
RUN find . \( -name node_modules -o -name .git -o -name .threadwire -o -name .env -o -name '.env.*' \) -prune -exec rm -rf {} +
RUN npm install --omit=dev --save-prod --no-audit --no-fund ../threadwire.tgz && find . -name .npmrc -delete

FROM node:24-slim
# COPY gives the user only the folders that it makes, and the SQLite file needs this one.
COPY --from=install --chown=1000:1000 /app /app
WORKDIR /app
ENV NODE_ENV=production THREADWIRE_HOST=0.0.0.0
# The user "node", by number, so that Kubernetes can tell that it is not root.
USER 1000:1000
EXPOSE 8787
ENTRYPOINT ["node", "node_modules/.bin/threadwire"]
CMD ["serve"]
