import fc from "fast-check";

// No test may reach the developer's own cluster, collector or queue.
for (const name of Object.keys(process.env)) {
  if (/^(KUBEGRAFT_(?!TEST_)|KUBERNETES_|OTEL_|PUBSUB_|GOOGLE_)/.test(name)) delete process.env[name];
}
process.env.KUBECONFIG = "/nonexistent/kubeconfig";

// Node reads these certificates at each start, which doubles a short command's time. Only npm needs them.
if (process.env.NODE_EXTRA_CA_CERTS) process.env.npm_config_cafile ??= process.env.NODE_EXTRA_CA_CERTS;
delete process.env.NODE_EXTRA_CA_CERTS;

// The API server then starts with a quarter less CPU.
process.env.GOGC ??= "400";

fc.configureGlobal({ seed: Number(process.env.KUBEGRAFT_TEST_SEED ?? 1), numRuns: 300 });
