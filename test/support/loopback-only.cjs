// Preloaded into functions-framework's CLI, which would otherwise listen on every interface.
const { Server } = require("node:net");

const { listen } = Server.prototype;
Server.prototype.listen = function (port, callback) {
  return listen.call(this, Number(port), "127.0.0.1", callback);
};
