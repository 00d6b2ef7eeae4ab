import { useEffect, useState } from "react";
import { createClient } from "threadwire/client";
import { ThreadwireProvider, useConnection } from "threadwire/react";
import { IconButton } from "../parts/icon.tsx";
import { PromptsProvider } from "../parts/prompts.tsx";
import { forgetDrafts } from "../thread/composer.tsx";
import { ThreadPage } from "../thread/page.tsx";
import { useFocusKeeper } from "./focus.ts";
import { useRoute } from "./route.ts";
import { Sidebar } from "./sidebar.tsx";
import { SignIn } from "./sign-in.tsx";
import { recall, remember } from "./storage.ts";
import { Welcome } from "./welcome.tsx";

function sessionWith(token: string) {
  return { token, client: createClient({ url: new URL(".", location.href).href, token }) };
}

export function App() {
  const [{ token, client }, setSession] = useState(() => sessionWith(recall("sessionStorage", "token")));
  // Another token may be another person's, so nothing of the old client is kept.
  const signIn = (next: string) => {
    remember("sessionStorage", "token", next);
    client.close();
    setSession(sessionWith(next));
  };
  return (
    <ThreadwireProvider client={client}>
      <PromptsProvider>
        <Shell key={token} token={token} signIn={signIn} />
      </PromptsProvider>
    </ThreadwireProvider>
  );
}

function Shell({ token, signIn }: { token: string; signIn: (token: string) => void }) {
  const { status, error, info } = useConnection();
  const thread = useRoute();
  useFocusKeeper();
  const [drawer, setDrawer] = useState(false);
  useEffect(() => {
    if (drawer) document.querySelector<HTMLElement>(".sidebar a")?.focus();
  }, [drawer]);

  if (status === "unauthorized") return <SignIn error={error!} tried={token !== ""} signIn={signIn} />;
  if (!info) {
    return (
      <main className="centre" role="status">
        {error && `Waiting for the gateway. ${error.message}`}
      </main>
    );
  }
  const signOut = () => {
    forgetDrafts();
    signIn("");
  };
  const menu = (
    <IconButton className="menu" icon="menu" label="Threads" aria-expanded={drawer} onClick={() => setDrawer(true)} />
  );
  return (
    <div className="shell" data-drawer={drawer} onKeyDown={(event) => event.key === "Escape" && setDrawer(false)}>
      <Sidebar current={thread} chosen={() => setDrawer(false)} signOut={token ? signOut : undefined} />
      <div className="scrim" onClick={() => setDrawer(false)} />
      {thread ? <ThreadPage id={thread} menu={menu} /> : <Welcome graphs={info.graphs} menu={menu} />}
    </div>
  );
}
