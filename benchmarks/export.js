// Score an exported model with onnxruntime-web: node export.js model.onnx columns.json
// The JSON maps each column's name to its cells, with null for a missing one.
const fs = require("fs");
const ort = require("onnxruntime-web");

async function main(modelPath, columnsPath) {
  ort.env.wasm.numThreads = 1;
  const session = await ort.InferenceSession.create(fs.readFileSync(modelPath));
  const columns = JSON.parse(fs.readFileSync(columnsPath, "utf8"));
  const feed = {};
  for (const { name, type } of session.inputMetadata) {
    const missing = type === "string" ? "" : NaN;
    feed[name] = new ort.Tensor(type, columns[name].map((cell) => cell ?? missing));
  }
  const outputs = Object.entries(await session.run(feed));
  const plain = Object.fromEntries(outputs.map(([name, tensor]) => [name, [...tensor.data]]));
  console.log(JSON.stringify(plain, (_, x) => (typeof x === "bigint" ? Number(x) : x)));
}

main(...process.argv.slice(2));
