import { useState } from "react";
import { ProtocolError } from "threadwire/client";
import logo from "../logo.svg";

interface Props {
  error: Error;
  tried: boolean;
  signIn: (token: string) => void;
}

export function SignIn({ error, tried, signIn }: Props) {
  const [token, setToken] = useState("");
  const forbidden = error instanceof ProtocolError && error.code === "forbidden";
  return (
    <main className="centre">
      <form
        className="sign-in"
        onSubmit={(event) => {
          event.preventDefault();
          signIn(token.trim().replace(/^Bearer\s+/i, ""));
        }}
      >
        <img src={logo} alt="" width="44" height="44" />
        <h1>This gateway needs a token</h1>
        <p className="muted">It is kept in this tab alone, until you close it or sign out.</p>
        <input
          type="password"
          aria-label="Token"
          placeholder="Token"
          autoComplete="off"
          autoFocus
          required
          value={token}
          onChange={(event) => setToken(event.target.value)}
        />
        {(tried || forbidden) && (
          <p className="problem" role="alert">
            {error.message}
          </p>
        )}
        <button className="primary">Sign in</button>
      </form>
    </main>
  );
}
