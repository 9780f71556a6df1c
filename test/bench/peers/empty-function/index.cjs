require("@google-cloud/functions-framework").http("empty", (_, response) => response.json({}));
