const { http } = require("@google-cloud/functions-framework");

http("empty", (_, response) => response.json({}));

// The least that any function which asks the cluster must pay.
http("oneRead", (_, response) => {
  const { server, token, caFile } = JSON.parse(process.env.BARE_READS);
  const options = {
    ca: require("node:fs").readFileSync(caFile),
    headers: { authorization: `Bearer ${token}` },
  };
  require("node:https").get(`${server}/api/v1/namespaces/default`, options, (answer) =>
    answer.pipe(response),
  );
});
