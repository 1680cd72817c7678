# From the top of the repository: docker build -f deploy/Dockerfile -t idmint .

FROM node:26-slim AS build
WORKDIR /build
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY proto proto
COPY src src
RUN npm run build && npm ci --omit=dev --ignore-scripts

FROM node:26-slim
WORKDIR /opt/idmint
COPY --from=build /build/package.json ./
COPY --from=build /build/node_modules node_modules
COPY --from=build /build/proto proto
COPY --from=build /build/dist dist
RUN ln -s /opt/idmint/dist/cli/main.js /usr/local/bin/idmint && install -d -o 1000 -g 1000 /var/lib/idmint
# A standalone server's volume needs `init` once. The image never runs it, since a lost volume looks like a new one.
# The data goes below the volume's top, which may hold a lost+found.
ENV IDMINT_LISTEN=0.0.0.0:7070 IDMINT_HTTP=0.0.0.0:7071 IDMINT_DATA_DIR=/var/lib/idmint/data
# In a container Node.js would choose a small young generation, which makes calls that wait for the store slower.
ENV NODE_OPTIONS=--max-semi-space-size=32
# By number, so that Kubernetes can see that it is not root.
USER 1000:1000
EXPOSE 7070 7071
ENTRYPOINT ["idmint"]
CMD ["serve"]
