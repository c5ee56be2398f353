/** What the harness tells the tests, as JSON in the variable `REROLL_TEST_TARGET`. */
export interface Target {
  /** Marks everything that this run makes in the cluster. */
  run: string;
  /** Holds one context, and nothing else. */
  kubeconfig: string;
  /** The run's temporary folder. */
  folder: string;
  kubectl: string;
  helm: string;
  /** reroll's image. */
  image: string;
  /** The image of the last release. The test of the upgrade needs it. */
  releasedImage?: string;
  /** Two names for an image that has BusyBox, so that a test can change from one to the other. */
  appImages: [string, string];
}

/** The commit of the last release. */
export const RELEASED = "cb9137d";

/** On every namespace of a run, with the run's name as its value. */
export const RUN_LABEL = "test.reroll.dev/run";
