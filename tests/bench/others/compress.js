// Compresses and expands many small buffers.
const zlib = require("zlib");

let total = 0;
for (let i = 0; i < 60000; i++) {
    total += zlib.inflateSync(zlib.deflateSync(Buffer.from(`row-${i} `.repeat(200)))).length;
}
console.log(total);
