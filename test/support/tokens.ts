import { SignJWT } from "jose";
import { connect } from "./client.ts";

export const SECRET = "a secret for tests, of more than 32 characters";
export const withAuth = { auth: { jwtSecret: SECRET } };

export function tokenFor(sub, claims, secret = SECRET) {
  return new SignJWT({ sub, exp: Math.floor(Date.now() / 1000) + 3600, ...claims })
    .setProtectedHeader({ alg: "HS256" })
    .sign(new TextEncoder().encode(secret));
}

export async function bearer(sub, claims) {
  return { authorization: `Bearer ${await tokenFor(sub, claims)}` };
}

export async function connectAs(url, sub, claims) {
  return connect(url, { headers: await bearer(sub, claims) });
}
