function multiply(a, b, c, n) {
  for (let i = 0; i < n; i++)
    for (let k = 0; k < n; k++) {
      const x = a[i * n + k];
      for (let j = 0; j < n; j++) c[i * n + j] += x * b[k * n + j];
    }
}

function sieve(n) {
  const struck = new Uint8Array(n);
  for (let i = 2; i < n; i++)
    if (!struck[i]) for (let j = 2 * i; j < n; j += i) struck[j] = 1;
  return struck;
}

function attract(places, n) {
  for (let i = 0; i < n; i++) {
    let force = 0;
    for (let j = 0; j < n; j++) {
      const distance = places[i] - places[j];
      force += distance / Math.sqrt(distance * distance + 1);
    }
    places[i] += 1e-6 * force;
  }
}

const n = 300, a = new Float64Array(n * n).fill(1), b = a.slice(), c = a.slice();
for (let round = 0; round < 50; round++) {
  multiply(a, b, c, n);
  sieve(4e6);
  attract(a, 2000);
}
