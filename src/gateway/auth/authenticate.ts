export type Caller =
  | string
  | {
      identity: string;
      permissions?: string[];
      /** In seconds since 1970, as in a JWT. */
      exp?: number;
      [field: string]: unknown;
    };

/** A token sent in `hello` arrives as the request's `Authorization` header. */
export type Authenticate = (request: Request) => Caller | null | undefined | Promise<Caller | null | undefined>;
