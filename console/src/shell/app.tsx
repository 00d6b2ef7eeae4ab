import { useEffect, useState } from "react";
import { createClient } from "threadwire/client";
import { ThreadwireProvider, useClient, useConnection, usePending } from "threadwire/react";
import { IconButton } from "../parts/icon.tsx";
import { ignoreHeldEnter, isPress } from "../parts/presses.ts";
import { PromptsProvider, usePrompts } from "../parts/prompts.tsx";
import { ThreadPage } from "../thread/page.tsx";
import { useFocusKeeper } from "./focus.ts";
import { useRoute } from "./route.ts";
import { TokenContext } from "./server-api.ts";
import { Sidebar } from "./sidebar.tsx";
import { SignIn } from "./sign-in.tsx";
import { Desk, recall, remember, storageOf, useHasFiles } from "./storage.ts";
import { useHeldTab } from "./tab.ts";
import { Welcome } from "./welcome.tsx";

let sessions = 0;

function sessionWith(token: string) {
  const url = new URL(".", location.href).href;
  return { token, client: createClient({ url, token, storage: storageOf("localStorage") }), key: ++sessions };
}

export function App() {
  const [{ token, client, key }, setSession] = useState(() => sessionWith(recall("sessionStorage", "token")));
  // Another token may be another person's, so nothing of the old client is kept.
  const signIn = (next: string) => {
    remember("sessionStorage", "token", next);
    client.close();
    setSession(sessionWith(next));
  };
  return (
    <ThreadwireProvider client={client}>
      <TokenContext value={token}>
        <PromptsProvider key={key}>
          <Shell token={token} signIn={signIn} />
        </PromptsProvider>
      </TokenContext>
    </ThreadwireProvider>
  );
}

function Shell({ token, signIn }: { token: string; signIn: (token: string) => void }) {
  const { status, error, info } = useConnection();
  const thread = useRoute();
  const client = useClient();
  const pending = usePending();
  const { confirm } = usePrompts();
  useHeldTab(useHasFiles() || pending.some((each) => !each.error || !each.saved || (each.uploading && each.uploads)));
  useFocusKeeper();
  const [drawer, setDrawer] = useState(false);
  useEffect(() => {
    if (drawer) document.querySelector<HTMLElement>(".sidebar a")?.focus();
  }, [drawer]);

  if (status === "unauthorized") return <SignIn error={error!} tried={token !== ""} signIn={signIn} />;
  if (!info) {
    return (
      <main className="centre" role="status">
        {error && "The gateway cannot be reached. This page goes on trying."}
      </main>
    );
  }
  const signOut = async () => {
    const detail = "Something of yours has not been sent. Signing out erases it from this browser.";
    if (pending.length > 0 && !(await confirm({ title: "Sign out?", detail, action: "Sign out anyway" }))) return;
    for (const { key } of pending) client.withdraw(key);
    new Desk(info.principal).clear();
    signIn("");
  };
  const menu = (
    <IconButton className="menu" icon="menu" label="Threads" aria-expanded={drawer} onClick={() => setDrawer(true)} />
  );
  return (
    <div
      className="shell"
      data-drawer={drawer}
      onKeyDownCapture={ignoreHeldEnter}
      onKeyDown={(event) => isPress(event, "Escape") && setDrawer(false)}
    >
      <Sidebar current={thread} chosen={() => setDrawer(false)} signOut={token ? () => void signOut() : undefined} />
      <div className="scrim" onClick={() => setDrawer(false)} />
      {thread ? <ThreadPage id={thread} menu={menu} /> : <Welcome graphs={info.graphs} menu={menu} />}
    </div>
  );
}
