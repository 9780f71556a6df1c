ARG BASE=node:24-slim

FROM $BASE AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts && rm -r dist/functions

FROM $BASE
WORKDIR /app
COPY --from=build /app/package.json /app/LICENSE ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
RUN ln -s /app/dist/cli.js /usr/bin/kubegraft \
 && ln -s /app/dist/nvcf-trust-bundle-install.cjs /usr/bin/nvcf-trust-bundle-install
# Node 24 would let short-lived garbage take 192 MiB.
ENV NODE_OPTIONS=--max-semi-space-size=8
# A number, so that the kubelet can check runAsNonRoot.
USER 1000:1000
ENTRYPOINT ["kubegraft"]
