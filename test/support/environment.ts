import fc from "fast-check";

// No test may reach the developer's own cluster, collector or queue.
for (const name of Object.keys(process.env)) {
  if (/^(KUBEGRAFT_(?!TEST_)|KUBERNETES_|OTEL_|PUBSUB_|GOOGLE_)/.test(name)) delete process.env[name];
}
process.env.KUBECONFIG = "/nonexistent/kubeconfig";

fc.configureGlobal({ seed: Number(process.env.KUBEGRAFT_TEST_SEED ?? 1), numRuns: 300 });
