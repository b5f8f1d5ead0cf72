// Reads the table `every` with node-postgres, prints it, and sends the same values back into `every_copy`.
const { Client } = require("pg");

async function main() {
  const client = new Client({ connectionString: process.argv[2] });
  await client.connect();
  const { rows, fields } = await client.query("SELECT * FROM every WHERE id >= $1 ORDER BY id", [0]);
  const places = fields.map((field, i) => `$${i + 1}`).join(", ");
  const JSON_OID = 114;
  for (const row of rows) {
    const values = fields.map(({ name, dataTypeID }) => (dataTypeID === JSON_OID && row[name] !== null ? JSON.stringify(row[name]) : row[name]));
    await client.query({ name: "put", text: `INSERT INTO every_copy VALUES (${places})`, values });
  }
  const { code } = await client.query("SELECT * FROM missing").catch((error) => error);
  const exact = (key, value) => (typeof value === "number" ? String(value) : value);
  console.log(JSON.stringify({ types: fields.map((field) => field.dataTypeID), rows, code }, exact));
  await client.end();
}

main();
